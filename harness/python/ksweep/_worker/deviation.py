"""Reduces tensors to the numbers that the supervisor judges by, as deviation.cpp does."""

from __future__ import annotations

import math
from typing import Any

import torch

from ksweep._worker.protocol import Message, real
from ksweep._worker.tensors import Tensor, dense, dtype_name, is_inexact, widest

PIECE = 2**20
NONE: Message = {"index": 0, "found": [0, 0], "expected": [0, 0], "any_finite": False}
NONE |= dict.fromkeys(("worst", "largest_error", "largest", "typical", "median_slack"), 0)


def description(value: Any) -> Message:
    if isinstance(value, torch.Tensor):
        return {"sizes": list(value.shape), "dtype": dtype_name(value.dtype), "text": ""}
    return {"sizes": [], "dtype": "", "text": f"{value!r:.200}"}


def distances(actual: Tensor, expected: Tensor, underflow: Message) -> Tensor:
    """Zero where the two are equal, and infinite where only one is a number."""
    found, wanted = actual.to(widest(actual)), expected.to(widest(expected))
    distance = (found - wanted).abs()
    exact = not is_inexact(actual) and not is_inexact(expected)
    same = actual == expected if exact else found == wanted
    if exact:  # Integers past 2^53 can differ although their float64 values do not.
        distance.clamp_min_(1)
    if dtype_name(actual.dtype) in underflow and expected.is_floating_point():
        # A right answer overflows and underflows where its dtype must.
        same |= actual.isinf() & (actual == expected.to(actual.dtype))
        same |= distance <= underflow[dtype_name(actual.dtype)]
    same |= found.isnan() & wanted.isnan()
    return distance.nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)


def _magnitudes(tensor: Tensor) -> Tensor:
    return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0)


def _parts(element: Tensor) -> list[object]:
    number = complex(element.item())
    return [real(number.real), real(number.imag)]


def deviation(
    actual: Any, expected: Any, allowance: Message, underflow: Message, slack: Tensor | None
) -> Message:
    tensors = [isinstance(value, torch.Tensor) for value in (actual, expected)]
    if not all(tensors):
        return NONE if not any(tensors) and actual == expected else NONE | {"worst": "inf"}
    if actual.shape != expected.shape or actual.numel() == 0:
        return NONE
    got = dense(actual.detach()).reshape(-1)
    want = dense(expected.detach()).to(got.device).reshape(-1)
    give = None if slack is None else slack.to(got.device).reshape(-1)
    median_slack = 0.0 if give is None else give.median().item()
    largest = typical = 0.0
    for sizes in map(_magnitudes, want.split(PIECE)):
        largest = max(largest, sizes.max().item())
        typical = math.hypot(typical, sizes.norm().item() / math.sqrt(want.numel()))

    worst, index, largest_error = 0.0, 0, 0.0
    for start in range(0, got.numel(), PIECE):
        piece = slice(start, start + PIECE)
        error = distances(got[piece], want[piece], underflow)
        largest_error = max(largest_error, error.max().item())
        allowed = _magnitudes(want[piece]).add_(max(typical, allowance["magnitude"]))
        allowed *= float(allowance["relative"])
        if give is not None:
            allowed += allowance["slack_weight"] * (give[piece] + median_slack)
        ratio, place = error.div_(allowed).nan_to_num_(0, math.inf).max(0)
        if ratio.item() > worst:
            worst, index = ratio.item(), start + place.item()
    return {
        "worst": real(worst),
        "index": index,
        "found": _parts(got[index]),
        "expected": _parts(want[index]),
        "largest_error": real(largest_error),
        "largest": largest,
        "typical": real(typical),
        "any_finite": largest > 0 or bool(want.to(widest(want)).isfinite().any()),
        "median_slack": median_slack,
    }
