"""The switches that let PyTorch round float32 operands to TF32 or to bfloat16.

PyTorch has two interfaces to them. Reading the older one raises once the newer contradicts it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

#: The newer interface's back ends and operations. Each comes after the one from which it inherits.
_KEYS = [
    ("generic", "all"),
    *itertools.product(("cuda", "mkldnn"), ("all", "matmul", "conv", "rnn")),
]
_get: Any = getattr(torch._C, "_get_fp32_precision_getter", None)
_set: Any = getattr(torch._C, "_set_fp32_precision_setter", None)


class Precisions(NamedTuple):
    matmul: str | None  #: These two are the older interface's, and None where reading raises.
    cudnn: bool | None
    newer: dict[tuple[str, str], str]  #: Empty before PyTorch 2.9.

    def rounding(self, backend: str, operation: str) -> str:
        """The precision that a back end may use in this operation, as a dtype or tf32."""
        if self.newer:
            found = self.newer[backend, operation]
        elif backend == "cuda":
            allowed = self.matmul in ("high", "medium") if operation == "matmul" else self.cudnn
            found = "tf32" if allowed else "none"
        else:
            found = "bf16" if operation == "matmul" and self.matmul == "medium" else "none"
        if found == "bf16" and torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return "bfloat16"
        return "tf32" if found == "tf32" and (backend == "cuda" or _cpu_has_tf32()) else "float32"


@functools.cache
def _cpu_has_tf32() -> bool:
    return "amx_fp16" in Path("/proc/cpuinfo").read_text()


def _unless_contradicted(get: Callable[[], Any]) -> Any:
    try:
        return get()
    except RuntimeError:
        return None


def read_precisions() -> Precisions:
    return Precisions(
        _unless_contradicted(torch.get_float32_matmul_precision),
        _unless_contradicted(torch._C._get_cudnn_allow_tf32),
        {key: _get(*key) for key in _KEYS} if _get else {},
    )


def set_precisions(wanted: Precisions) -> None:
    if read_precisions() == wanted:
        return
    torch.set_float32_matmul_precision(wanted.matmul or "highest")
    torch._C._set_cudnn_allow_tf32(wanted.cudnn is not False)
    for key, precision in wanted.newer.items():
        _set(*key, "none")  # It goes on inheriting, if that gives it the same precision.
        if _get(*key) != precision:
            _set(*key, precision)


def set_tf32(allowed: bool) -> None:
    """In both cuBLAS and cuDNN. Nothing else may round."""
    set_precisions(Precisions("highest", False, dict.fromkeys(_KEYS if _get else (), "none")))
    if allowed:
        torch._C._set_cublas_allow_tf32(True)
        torch._C._set_cudnn_allow_tf32(True)


@contextlib.contextmanager
def without_rounding() -> Iterator[None]:
    """Float32 stays float32, whatever the scenario has allowed."""
    before = read_precisions()
    set_tf32(False)
    try:
        yield
    finally:
        set_precisions(before)
