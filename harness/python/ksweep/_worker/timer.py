"""The timing library, which takes all samples, traces a GPU and marks NVTX ranges."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import json
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

from ksweep._home import prefix
from ksweep._worker.protocol import CppError, Message

#: Makes the given number of calls of the work under test.
Loop = Callable[[int], object]
Action = Callable[[], object]

PATH = prefix() / "lib/ksweep/ksweep_timer.so"
_LoopFunction = ctypes.CFUNCTYPE(c_bool, c_int64, c_int64)
_StreamFunction = ctypes.CFUNCTYPE(c_void_p)


class _Callback(ctypes.Structure):
    _fields_ = (("function", c_void_p), ("context", c_int64))


@dataclass
class CppLoop:
    """A Loop that the timing library calls with no Python in between."""

    function: int
    context: int
    owner: object  #: What keeps the context alive.
    take_failure: Callable[[], BaseException | None]

    def __call__(self, calls: int = 1) -> None:
        if not _LoopFunction(self.function)(self.context, calls):
            raise self.take_failure() or AssertionError


_library = ctypes.CDLL(str(PATH))


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"ksweep_{name}", _library))


_driver_version = _function("driver_version", c_char_p)
_open_cpu = _function("open_cpu", c_char_p, c_int64)
_open_gpu = _function("open_gpu", c_char_p, _StreamFunction, c_char_p, POINTER(c_void_p))
_measure = _function("measure", c_char_p, c_char_p, _Callback, _Callback, _Callback)
_prepare_call = _function("prepare_call", c_char_p, _Callback, c_bool)
_synchronize = _function("synchronize", c_char_p)
_trace_gpu = _function("trace_gpu", c_char_p, _Callback)
_start_range = _function("start_range", c_void_p, c_char_p)
_end_range = _function("end_range", None, c_void_p)

_loops: list[
    Loop
] = []  # Those that the library may call now. A callback's context is a place here.
_raised: list[BaseException] = []
_stream_getters: list[object] = []  # The library holds a GPU's for good.


def _call_python(place: int, calls: int) -> bool:
    try:
        _loops[place](calls)
    except BaseException as error:
        _raised.append(error)
        return False
    return True


_PYTHON_CALLBACK = ctypes.cast(_LoopFunction(_call_python), c_void_p)


def _once(action: Action | None) -> Loop | None:
    return action if action is None or isinstance(action, CppLoop) else lambda _: action()


def _reply_of(text: bytes) -> Message:
    reply: Message = json.loads(text.decode())
    if reply["type"] == "failure":
        raise CppError(reply["evidence"])
    return reply


def _reply_with_callbacks(function: Callable[..., bytes | None], *loops: Loop | None) -> Message:
    """Gives the function a callback for each loop, and raises what one of them raised."""
    first, callbacks = len(_loops), []
    for loop in loops:
        if loop is None:
            callbacks.append(_Callback())
        elif isinstance(loop, CppLoop):
            callbacks.append(_Callback(loop.function, loop.context))
        else:
            callbacks.append(_Callback(_PYTHON_CALLBACK, len(_loops)))
            _loops.append(loop)
    text = function(*callbacks)
    del _loops[first:]
    if text is not None:
        return _reply_of(text)
    failures = (loop.take_failure() for loop in loops if isinstance(loop, CppLoop))
    raise _raised.pop() if _raised else next(filter(None, failures))


def driver_version() -> str:
    """The CUDA version that the driver supports. Empty if there is no driver."""
    return str(_driver_version().decode())


def open_cpu(cache_bytes: int) -> Message:
    return _reply_of(_open_cpu(cache_bytes))


def open_gpu(current_stream: Callable[[], int], cuda: str, graphs: bool) -> tuple[Message, int]:
    """Takes the current context. With `graphs`, also returns a stream that can be captured."""
    _stream_getters.append(get_stream := _StreamFunction(current_stream))
    major = cuda.partition(".")[0]
    cupti = f"libcupti.so.{cuda if major == '11' else major}"
    stream = c_void_p()
    ready = _reply_of(_open_gpu(get_stream, cupti.encode(), stream if graphs else None))
    return ready, stream.value or 0


class _Garbage:
    """Making one of these gives the collector its chance to run."""


def _allow_collection() -> None:
    gc.enable()
    _Garbage()
    _Garbage()  # From Python 3.12 on, the collector starts only after a later call.
    gc.disable()


def take_samples(loop: Loop, before_call: Action | None, request: Message, first: bool) -> Message:
    """Takes the request's samples, but not its warm-up."""
    # As in timeit, garbage waits. But a first call may compile, which needs it collected.
    if not first:
        gc.disable()
    is_cpp = isinstance(loop, CppLoop) and isinstance(before_call or loop, CppLoop)
    after_sample = None if first or is_cpp else _allow_collection
    measure = partial(_measure, json.dumps(request).encode())
    try:
        return _reply_with_callbacks(measure, loop, _once(before_call), _once(after_sample))
    finally:
        gc.enable()


def prepare_call(before_call: Action | None, cold: bool) -> None:
    """Does all that comes before a single call, and waits for it."""
    _reply_with_callbacks(lambda callback: _prepare_call(callback, cold), _once(before_call))


def synchronize() -> None:
    """Waits for all queued work, and raises if any of it failed or was refused."""
    if _stream_getters:  # Otherwise the device is the CPU, where work ends with its call.
        _reply_of(_synchronize())


def trace_gpu(work: Action) -> Message:
    return _reply_with_callbacks(_trace_gpu, _once(work))


@contextlib.contextmanager
def nvtx_range(name: str) -> Iterator[None]:
    started = _start_range(name.encode(errors="replace"))
    try:
        yield
    finally:
        _end_range(started)
