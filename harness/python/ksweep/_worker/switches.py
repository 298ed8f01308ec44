"""The parts of PyTorch's global state that a case's axes set."""

from __future__ import annotations

import contextlib
import ctypes
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ksweep._worker import openblas
from ksweep._worker.precision import Precisions, read_precisions, set_precisions, set_tf32
from ksweep._worker.protocol import Message


def describe_switches(on_gpu: bool) -> Message:
    """As the facts of core/switches.h."""
    precisions, backend = read_precisions(), "cuda" if on_gpu else "mkldnn"
    facts = {
        "matmul_precision": precisions.rounding(backend, "matmul"),
        "conv_precision": precisions.rounding(backend, "conv"),
        "cudnn_benchmark": "true" if on_gpu and torch.backends.cudnn.benchmark else "",
        "deterministic": "true" if torch.are_deterministic_algorithms_enabled() else "",
    }
    given = {key: fact for key, fact in facts.items() if fact and (on_gpu or fact != "float32")}
    rnn = precisions.rounding(backend, "rnn")
    return given if rnn == facts["conv_precision"] else given | {"rnn_precision": rnn}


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
    precisions: Precisions
    dtype: torch.dtype
    deterministic: bool


def _read() -> _Values:
    return _Values(
        torch.backends.mkldnn.enabled,
        torch.backends.cudnn.enabled,
        torch.backends.cudnn.benchmark,
        read_precisions(),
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
        # The attributes of torch.backends cannot be set after disable_global_flags().
        torch._C._set_mkldnn_enabled(case.get("mkldnn", first.mkldnn))
        torch._C._set_cudnn_enabled(case.get("cudnn", first.cudnn))
        torch._C._set_cudnn_benchmark(first.benchmark)
        if "tf32" in case:
            set_tf32(on_gpu and case["tf32"])
        else:
            set_precisions(first.precisions)
        torch.set_default_dtype(first.dtype)
        torch.set_grad_enabled(self.grad)
        if torch.are_deterministic_algorithms_enabled() != first.deterministic:
            torch.use_deterministic_algorithms(first.deterministic)
        self._applied = _read()


def set_threads(count: int) -> None:
    if count != torch.get_num_threads():
        torch.set_num_threads(count)
    openblas.set_threads(count)


def forget_compilations() -> None:
    """After a few shapes, torch.compile would stop compiling a function and run it eagerly."""
    if (dynamo := sys.modules.get("torch._dynamo")) is not None:
        dynamo.reset()


def eagerly() -> contextlib.AbstractContextManager[Any]:
    """Inside it, code under torch.compile runs as it is written. That takes PyTorch 2.6."""
    stance = getattr(torch.compiler, "set_stance", None) if "torch._dynamo" in sys.modules else None
    return stance("force_eager") if stance else contextlib.nullcontext()


def seed_everything(seed: int) -> None:
    # torch.manual_seed would also record a stack trace for each device that is not yet in use.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    if (numpy := sys.modules.get("numpy")) is not None:
        numpy.random.seed(seed % 2**32)


def generator_states() -> object:
    """Something that compares equal until a global generator is used."""
    states = [torch.get_rng_state()]
    states += [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    contents = [ctypes.string_at(state.data_ptr(), state.numel()) for state in states]
    return contents, random.getstate()
