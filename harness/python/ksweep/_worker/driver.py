"""The calls of the CUDA driver that torch.cuda does not offer."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_ubyte, c_void_p
from typing import Any

import torch


class Driver:
    """For the context that is current when it is made."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self._context = c_void_p()
        self._link = torch.cuda.Event()  # Between the timed stream and all the others.
        self._link.record()  # Which creates it.
        self._call("cuCtxGetCurrent", byref(self._context))
        self._whole = (self._context, c_void_p(self._link.cuda_event))
        try:
            self._call("cuCtxRecordEvent", *self._whole)
            self._call("cuCtxWaitEvent", *self._whole)
            self.holds_every_stream = True
        except (AttributeError, RuntimeError):  # The driver is from before CUDA 12.5.
            self.holds_every_stream = False

    def _call(self, function: str, *arguments: object) -> None:
        if error := getattr(self._library, function)(*arguments):
            name = c_char_p(b"unknown")
            self._library.cuGetErrorName(error, byref(name))
            raise RuntimeError(f"CUDA driver error: {(name.value or b'').decode()} in {function}")

    def hold_every_stream(self, stream: Any) -> None:
        """Makes all later work wait for what is queued on this stream."""
        if self.holds_every_stream:
            self._link.record(stream)
            self._call("cuCtxWaitEvent", *self._whole)

    def join_every_stream(self, stream: Any) -> None:
        """Makes later work on this stream wait for all that is queued."""
        if self.holds_every_stream:
            self._call("cuCtxRecordEvent", *self._whole)
            self._link.wait(stream)
        else:
            torch.cuda.synchronize()

    def blocking_stream(self) -> Any:
        """One that no workload can have, and that takes turns with stream 0."""
        stream = c_void_p()
        self._call("cuStreamCreate", byref(stream), 0)
        return torch.cuda.ExternalStream(stream.value)

    def allocate(self, size: int) -> c_void_p:
        """For good, and outside PyTorch's statistics and limit."""
        address = c_void_p()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address

    def clear(self, address: c_void_p, size: int) -> None:
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        self._call("cuMemsetD8Async", address, c_ubyte(0), c_size_t(size), stream)
