"""Reduces tensors to the numbers that the supervisor judges by."""

from __future__ import annotations

import math
from typing import Any

import torch

from ksweep._worker.indices import selected_values
from ksweep._worker.protocol import Message, real
from ksweep._worker.tensors import Tensor, dense, dtype_name, is_inexact, widest


def magnitudes(tensor: Tensor) -> Tensor:
    """In float64, and zero where it is not finite."""
    return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0)


def _slices(rank: int) -> list[list[int]]:
    """The dimensions within a slice: the last few, or all but one."""
    trailing = [list(range(first, rank)) for first in range(2, rank)]
    return trailing + [[d for d in range(rank) if d != one] for one in range(rank) if rank > 1]


class Scales:
    """protocol/checks.h gives the rules, under Scaling."""

    def __init__(self, expected: Tensor, allowance: Message) -> None:
        self._rules = allowance["scaling"]
        sizes = expected.to(widest(expected)).abs()
        self.largest = sizes.max().item()
        self.any_finite = self.all_finite = math.isfinite(self.largest)
        if not self.all_finite:
            self.any_finite = bool(sizes.isfinite().any())
            self.largest = sizes.nan_to_num_(0, 0, 0).max().item()
        self.largest_ordinary = self.largest
        count = sizes.numel() - self._drop_sentinels(sizes) - self._drop_sentinels(sizes)
        self.typical = sizes.norm().item() / math.sqrt(count)
        #: Each element's share of the whole tensor's scale, in row-major order. None if all are 1.
        self.shares: Any = None
        if self._rules["headroom"] and 0 < self.typical < math.inf:
            self._find_shares(sizes, rises=allowance["sensitivity_weight"] > 0)

    def _drop_sentinels(self, sizes: Tensor) -> int:
        if not self._rules["sentinel_gap"] or self.largest_ordinary < self._rules["least_sentinel"]:
            return 0
        high = sizes > self.largest_ordinary / 4
        below, count = sizes.masked_fill(high, 0).max().item(), int(high.sum())
        if count < 2 or not 0 < below * self._rules["sentinel_gap"] < self.largest_ordinary / 4:
            return 0
        sizes.masked_fill_(high, 0)
        self.largest_ordinary = below
        return count

    def _find_shares(self, sizes: Tensor, rises: bool) -> None:
        rules = self._rules
        down = up = sizes.new_ones(())
        for within in _slices(sizes.dim()):
            norms = torch.linalg.vector_norm(sizes, dim=within, keepdim=True) / self.typical
            length = sizes.numel() // norms.numel()
            if not rises and norms.min().item() * rules["headroom"] >= math.sqrt(length):
                continue
            counts = sizes.count_nonzero(within).reshape(norms.shape)
            share = norms / counts.sqrt()
            counted = (counts >= rules["least_slice"]) & (share > rules["least_share"])
            share.masked_fill_(~counted, 1)
            down = down.minimum(share * rules["headroom"])
            up = up.maximum(share) if rises else up
        if down.dim() > 0:
            self.shares = torch.where(down < 1, down, up).expand(sizes.shape).reshape(-1)


def description(value: Any) -> Message:
    if isinstance(value, torch.Tensor):
        return {"sizes": list(value.shape), "dtype": dtype_name(value.dtype)}
    return {"text": f"{value!r:.200}"}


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
        same |= found.isinf() & (actual == expected.to(actual.dtype))
        same |= distance <= underflow[dtype_name(actual.dtype)]
    same |= found.isnan() & wanted.isnan()
    return distance.nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)


def _parts(element: Tensor) -> list[object]:
    number = complex(element.item())
    return [real(number.real), real(number.imag)]


def _moments(got: Tensor, want: Tensor, error: Tensor, size: Tensor, scale: Any) -> Tensor:
    """All of a Deviation's but the first. `size` is infinite for an element that is left out."""
    weight = (size + scale).reciprocal_().nan_to_num_(0, 0).masked_fill_(error.isinf(), 0)
    relative = error.nan_to_num(0, 0).mul_(weight)
    own = shared = torch.zeros_like(weight)
    if not got.is_complex() and not want.is_complex():
        own = want.double().nan_to_num(0, 0, 0)
        relative.copysign_(got.double() - own)
        own, shared = own * weight, weight * scale
    rounded = want.to(got.dtype).to(widest(got))
    unequal = (error > 0) & (got.to(widest(got)) != rounded)
    fits = [relative.dot(own), own.dot(own), relative.dot(shared), shared.dot(shared)]
    counts = [weight.count_nonzero().double(), unequal.sum().double()]
    return torch.stack([*counts, relative.abs().sum(), relative.dot(relative), *fits])


def deviation(
    actual: Any, expected: Any, allowance: Message, underflow: Message, sensitivity: Tensor | None
) -> Message:
    tensors = [isinstance(value, torch.Tensor) for value in (actual, expected)]
    if not all(tensors):
        return {} if not any(tensors) and actual == expected else {"worst": "inf"}
    if actual.shape != expected.shape or actual.numel() == 0:
        return {}
    got = dense(actual.detach()).reshape(-1)
    shaped = dense(expected.detach()).to(got.device)
    want = shaped.reshape(-1)
    scales = Scales(shaped, allowance)
    has_sensitivity = sensitivity is not None and allowance["sensitivity_weight"] > 0
    give: Any = (
        sensitivity.to(got.device).reshape(-1)
        if sensitivity is not None and has_sensitivity
        else None
    )
    median_sensitivity = give.median().item() if has_sensitivity else 0.0

    worst, index, largest_error = 0.0, 0, 0.0
    moments = torch.zeros(8, dtype=torch.float64, device="cpu")
    # In pieces, which need little memory and on the CPU stay in its cache.
    length = 2**22 if got.is_cuda else 2**16
    for start in range(0, got.numel(), length):
        piece = slice(start, start + length)
        error = distances(got[piece], want[piece], underflow)
        size = magnitudes(want[piece])
        share = size.new_ones(()) if scales.shares is None else scales.shares[piece]
        counted = error
        if scales.largest_ordinary < scales.largest:
            counted = error.masked_fill((size > scales.largest_ordinary) & error.isfinite(), 0)
        largest_error = max(largest_error, counted.max().item())
        scale = (share * scales.typical).clamp_min_(allowance["magnitude"])
        allowed = (size + scale).mul_(float(allowance["relative"]))
        if allowance["step"]:
            allowed += (size * allowance["step_share"]).clamp_min_(allowance["step"])
        if has_sensitivity:
            allowed += allowance["sensitivity_weight"] * (give[piece] + median_sensitivity * share)
        if allowance["statistics"]:
            size.masked_fill_(size > scales.largest_ordinary, math.inf)
            moments += _moments(got[piece], want[piece], error, size, scale).cpu()
        ratio, place = error.div_(allowed).nan_to_num_(0, math.inf).max(0)
        if ratio.item() > worst:
            worst, index = ratio.item(), start + place.item()
    return {
        "worst": real(worst),
        "index": index,
        "found": _parts(got[index]),
        "expected": _parts(want[index]),
        "largest_error": real(largest_error),
        "largest": scales.largest,
        "largest_ordinary": scales.largest_ordinary,
        "typical": real(scales.typical),
        "any_finite": scales.any_finite,
        "all_finite": scales.all_finite,
        "median_sensitivity": real(median_sensitivity),
        "moments": [got.numel(), *map(real, moments.tolist())],
    }


def selection_deviation(
    actual: Any, expected: Any, allowance: Message, inputs: list[Tensor], outputs: list[Tensor]
) -> Message | None:
    """None unless the two are indices that select from one of the inputs."""
    pair = allowance["selected"] and selected_values(actual, expected, inputs, outputs)
    if not pair:
        return None
    by_value = allowance | {"relative": allowance["selected"]}
    return deviation(pair[0], pair[1], by_value, {}, None) | {"selected": True}
