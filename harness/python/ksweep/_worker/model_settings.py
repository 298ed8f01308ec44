"""The settings of PyTorch that an .ops file keeps. core/capture_facts.cpp lists their values."""

from __future__ import annotations

from typing import Any

import torch

from ksweep._worker.precision import read_precisions

#: For each, the words after _get_ and _set_ in the names of its functions, and its default.
FLAGS = {
    "cudnn.benchmark": ("cudnn_benchmark", False),
    "cudnn.enabled": ("cudnn_enabled", True),
    "mkldnn.enabled": ("mkldnn_enabled", True),
    "deterministic": ("deterministic_algorithms", False),
    **{
        name: (f"cublas_{name}", "reduced" in name)
        for name in (
            "allow_fp16_reduced_precision_reduction",
            "allow_bf16_reduced_precision_reduction",
            "allow_fp16_accumulation",
        )
    },
}


def _flag(words: str, default: bool) -> bool:
    value: Any = getattr(torch._C, f"_get_{words}", lambda: default)()
    return bool(value[0] if isinstance(value, tuple) else value)


def read_settings() -> dict[str, str]:
    """Those that are not the default. They are what the model asked for, on any device."""
    precisions = read_precisions()
    found = {
        name: str(not usual).lower()
        for name, (words, usual) in FLAGS.items()
        if _flag(words, usual) != usual
    }
    if precisions.rounding("cuda", "matmul") == "tf32":
        found["float32_matmul_precision"] = "medium" if precisions.matmul == "medium" else "high"
    if precisions.rounding("cuda", "conv") != "tf32":
        found["cudnn.allow_tf32"] = "false"
    return found


def apply_settings(settings: dict[str, str]) -> None:
    for name, value in settings.items():
        if name == "float32_matmul_precision":
            torch.set_float32_matmul_precision(value)
        else:
            words = "cudnn_allow_tf32" if name == "cudnn.allow_tf32" else FLAGS[name][0]
            getattr(torch._C, f"_set_{words}")(value == "true")
