"""The parts of PyTorch's global state that a case's axes set."""

from __future__ import annotations

import ctypes
import functools
import random
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ksweep._worker.protocol import Message


def set_tf32(matmul: bool, cudnn: bool) -> None:
    # Switched off, cuDNN and oneDNN would inherit these.
    for backend in (torch.backends, torch.backends.cudnn):
        if hasattr(backend, "fp32_precision"):
            backend.fp32_precision = "none"
    # This also undoes "medium", and leaves the older and the newer interface in agreement.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_tf32 = matmul
    torch.backends.cudnn.allow_tf32 = cudnn


def _read_tf32(backend: object, newer: object) -> bool:
    # Once the newer interface has been used, reading the older one throws.
    try:
        return bool(backend.allow_tf32)  # type: ignore[attr-defined]
    except RuntimeError:
        return getattr(newer, "fp32_precision", "") == "tf32"


def tf32_switches() -> tuple[bool, bool]:
    """Those of matrix products and of cuDNN."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    return _read_tf32(matmul, matmul), _read_tf32(cudnn, getattr(cudnn, "conv", None))


def autocasting(function: Callable[..., Any], dtype: str, device_type: str) -> Callable[..., Any]:
    """As inside `with torch.autocast(...)`, which would cost microseconds more inside the clock."""
    if not dtype:
        return function
    kind, enable = getattr(torch, dtype), torch.set_autocast_enabled

    def cast(*arguments: Any) -> Any:
        before = torch.get_autocast_dtype(device_type)
        torch.set_autocast_dtype(device_type, kind)
        enable(device_type, True)
        try:
            return function(*arguments)
        finally:
            enable(device_type, False)
            torch.set_autocast_dtype(device_type, before)
            torch.clear_autocast_cache()

    return cast


class _Values(NamedTuple):
    mkldnn: bool
    cudnn: bool
    benchmark: bool
    tf32: tuple[bool, bool]
    dtype: torch.dtype
    deterministic: bool


def _read() -> _Values:
    return _Values(
        torch.backends.mkldnn.enabled,
        torch.backends.cudnn.enabled,
        torch.backends.cudnn.benchmark,
        tf32_switches(),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
    )


class Switches:
    """As the scenario's file left them, which axes override and an impl's file does not."""

    def __init__(self) -> None:
        self.first = self._applied = _read()
        self.grad = torch.is_grad_enabled()

    def reset(self) -> bool:
        """Whether the case had left them as its axes set them."""
        untouched = _read() == self._applied
        self.apply({}, on_gpu=False)
        return untouched

    def apply(self, case: Message, on_gpu: bool) -> None:
        first = self.first
        torch.backends.mkldnn.enabled = case.get("mkldnn", first.mkldnn)
        torch.backends.cudnn.enabled = case.get("cudnn", first.cudnn)
        torch.backends.cudnn.benchmark = first.benchmark
        # On the CPU this setting would let oneDNN round as well.
        set_tf32(*(on_gpu and case.get("tf32", own) for own in first.tf32))
        torch.set_default_dtype(first.dtype)
        torch.set_grad_enabled(self.grad)
        if torch.are_deterministic_algorithms_enabled() != first.deterministic:
            torch.use_deterministic_algorithms(first.deterministic)
        self._applied = _read()


@functools.lru_cache(maxsize=1)
def _blas_setters(modules: int) -> list[Callable[[int], object]]:
    """Of the copies of OpenBLAS that NumPy and SciPy bring, sought anew after any import."""
    paths = set(re.findall(r"/.*\.libs/.*openblas.*", Path("/proc/self/maps").read_text()))
    names = [f"{p}openblas_set_num_threads{s}" for p in ("", "scipy_") for s in ("", "64_")]
    libraries = map(ctypes.CDLL, paths)
    return [getattr(one, name) for one in libraries for name in names if hasattr(one, name)]


def set_threads(count: int) -> None:
    if count != torch.get_num_threads():
        torch.set_num_threads(count)
    for setter in _blas_setters(len(sys.modules)):
        setter(count)


def forget_compilations() -> None:
    """After a few shapes, torch.compile would stop compiling a function and run it eagerly."""
    if (dynamo := sys.modules.get("torch._dynamo")) is not None:
        dynamo.reset()


def seed_everything(seed: int) -> None:
    # torch.manual_seed would also record a stack trace for each device that is not yet in use.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    if (numpy := sys.modules.get("numpy")) is not None:
        numpy.random.seed(seed % 2**32)
