"""Reduces tensors to the numbers that the supervisor judges by."""

from __future__ import annotations

import math
from typing import Any

import torch

from ksweep._worker.indices import selected_values
from ksweep._worker.protocol import Message, real
from ksweep._worker.structures import named_tensors
from ksweep._worker.tensors import CODED, FLOAT4, Tensor, dense, dtype_name, is_inexact, widest

#: The members of protocol::Moments that are summed over a tensor's pieces.
SUMS = ("counted", "unequal", "higher", "larger", "r_size", "rr", "rx", "xx", "rs", "ss")
MOST_GAINS = 2**14


def magnitudes(tensor: Tensor) -> Tensor:
    """In float64, and zero where it is not finite."""
    return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0)


def _slices(rank: int) -> list[list[int]]:
    """The dimensions within a slice: the last few, or all but one."""
    trailing = [list(range(first, rank)) for first in range(2, rank)]
    return trailing + [[d for d in range(rank) if d != one] for one in range(rank) if rank > 1]


class Scales:
    """protocol/checks.h gives the rules, under Scaling."""

    def __init__(self, expected: Tensor, tolerance: Message) -> None:
        self._rules = tolerance["scaling"]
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
            self._find_shares(sizes, rises=tolerance["sensitivity_weight"] > 0)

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
            down = down.minimum((share * rules["headroom"]).clamp_min_(rules["floor"]))
            up = up.maximum(share) if rises else up
        if down.dim() > 0:
            self.shares = torch.where(down < 1, down, up).expand(sizes.shape).reshape(-1)


def _has_equality(value: Any) -> bool:
    """Whether == compares what it holds, and gives one answer."""
    kind: Any = type(value)
    return kind.__eq__ is not object.__eq__ and not named_tensors(value, "")


def unequal(first: Tensor, second: Tensor) -> Tensor:
    """Their elements that differ, in the shape of `dense`. NaN is equal to itself."""
    first, second = dense(first.detach()), dense(second.detach()).to(first.device)
    if first.dtype != second.dtype or (is_inexact(first) and first.itemsize == 1):
        first, second = first.to(widest(first)), second.to(widest(second))
    return (first != second) & ~(first.isnan() & second.isnan())


def description(value: Any) -> Message:
    if isinstance(value, torch.Tensor):
        return {"sizes": list(value.shape), "dtype": dtype_name(value.dtype)}
    if _has_equality(value):
        return {"text": f"{value!r:.200}"}
    return {"text": f"an object of class {type(value).__name__}"}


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
    """The SUMS of one piece. `size` is infinite for an element that is left out."""
    weight = (size + scale).reciprocal_().nan_to_num_(0, 0).masked_fill_(error.isinf(), 0)
    relative = error.nan_to_num(0, 0).mul_(weight)
    own = shared = torch.zeros_like(weight)
    if not got.is_complex() and not want.is_complex():
        own = want.double().nan_to_num(0, 0, 0)
        relative.copysign_(got.double() - own)
        own, shared = own * weight, weight * scale
    found, rounded = got.to(widest(got)), want.to(got.dtype).to(widest(got))
    differs = (error > 0) & (found != rounded)
    ways = [differs, differs & (found.real > rounded.real), differs & (found.abs() > rounded.abs())]
    counts = [weight.count_nonzero().double(), *(way.sum().double() for way in ways)]
    fits = [relative.dot(own), own.dot(own), relative.dot(shared), shared.dot(shared)]
    return torch.stack([*counts, relative.abs().sum(), relative.dot(relative), *fits])


def _gains(got: Tensor, want: Tensor, underflow: Message, largest: float) -> Message:
    """Of a sample of the elements that are finite, not zero and no larger than `largest`."""
    if not got.is_floating_point() or want.is_complex():
        return {}
    step = -(-got.numel() // MOST_GAINS) | 1  # An odd step meets every column of a usual matrix.
    got, want = got[::step], want[::step].double()
    gains = distances(got, want, underflow).copysign_(got.double() - want) / want
    gains = gains[gains.isfinite() & (want.abs() <= largest)].cpu().sort().values
    if (count := len(gains)) == 0:
        return {}
    low, median, high = (gains[(count - 1) * quarter // 4].item() for quarter in (1, 2, 3))
    return {"gains": count, "median_gain": median, "gain_spread": real(high - low)}


def deviation_of_objects(actual: Any, expected: Any) -> Message:
    if isinstance(actual, torch.Tensor) or isinstance(expected, torch.Tensor):
        return {"worst": "inf"}
    if not _has_equality(actual) and not _has_equality(expected):
        return {"left_out": True}
    return {} if actual == expected else {"worst": "inf"}


def deviation(
    actual: Any,
    expected: Any,
    tolerance: Message,
    underflow: Message,
    sensitivity: Tensor | None = None,
    chosen: Tensor | None = None,
) -> Message:
    """If there is a mask of `chosen` elements, the others play no part."""
    if not isinstance(actual, torch.Tensor) or not isinstance(expected, torch.Tensor):
        return deviation_of_objects(actual, expected)
    if actual.shape != expected.shape or actual.numel() == 0:
        return {}
    if actual.dtype != expected.dtype and {actual.dtype, expected.dtype} <= {torch.uint8, *CODED}:
        actual, expected = actual.view(torch.uint8), expected.view(torch.uint8)
    got = dense(actual.detach())
    want = dense(expected.detach()).to(got.device)
    if got.shape != want.shape:  # Only one of them is packed.
        return {"worst": "inf"}
    give = None if sensitivity is None or not tolerance["sensitivity_weight"] else sensitivity
    places = None
    if chosen is not None and chosen.shape == got.shape and not chosen.all():
        places = chosen.reshape(-1).nonzero()[:, 0]
        got, want, give = (
            t if t is None else t.reshape(-1)[places.to(t.device)] for t in (got, want, give)
        )
        if len(places) == 0:
            return {"left_out": True}
    found = _between(got, want, tolerance, underflow, give)
    index = found["index"] if places is None else int(places[found["index"]])
    return found | {"index": index // 2 if actual.dtype == FLOAT4 else index}


def _between(
    got: Tensor, shaped: Tensor, tolerance: Message, underflow: Message, give: Any
) -> Message:
    got, want = got.reshape(-1), shaped.reshape(-1)
    scales = Scales(shaped, tolerance)
    has_sensitivity = give is not None
    give = give.to(got.device).reshape(-1) if has_sensitivity else None
    median_sensitivity = give.median().item() if has_sensitivity else 0.0

    worst, index, largest_error = 0.0, 0, 0.0
    moments = torch.zeros(len(SUMS), dtype=torch.float64, device="cpu")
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
        scale = (share * scales.typical).clamp_min_(tolerance["magnitude"])
        allowed = (size + scale).mul_(float(tolerance["relative"]))
        if tolerance["step"]:
            allowed += (size * tolerance["step_share"]).clamp_min_(tolerance["step"])
        if has_sensitivity:
            allowed += tolerance["sensitivity_weight"] * (give[piece] + median_sensitivity * share)
        if tolerance["statistics"]:
            size.masked_fill_(size > scales.largest_ordinary, math.inf)
            moments += _moments(got[piece], want[piece], error, size, scale).cpu()
        ratio, place = error.div_(allowed).nan_to_num_(0, math.inf).max(0)
        if ratio.item() > worst:
            worst, index = ratio.item(), start + place.item()
    statistics: Message = {"elements": got.numel()}
    if tolerance["statistics"]:
        statistics |= zip(SUMS, map(real, moments.tolist()))
        statistics |= _gains(got, want, underflow, scales.largest_ordinary)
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
        "moments": statistics,
    }


def selection_deviation(
    actual: Any, expected: Any, tolerance: Message, inputs: list[Tensor], outputs: list[Tensor]
) -> Message | None:
    """None unless the two are indices that select from one of the inputs."""
    pair = tolerance["selected"] and selected_values(actual, expected, inputs, outputs)
    if not pair:
        return None
    by_value = tolerance | {"relative": tolerance["selected"]}
    return deviation(pair[0], pair[1], by_value, {}) | {"selected": True}


def summary(part: Tensor, expected: Tensor, dtype: Any) -> Message:
    """As protocol::Summary has it, once the part has been rounded to that dtype."""
    rounded = (
        part.to(dtype)
        if is_inexact(part) and dtype not in CODED and dtype.is_floating_point
        else part
    )
    own, model = (
        dense(t.detach()).to(widest(t)).real.nan_to_num(0, 0, 0) for t in (rounded, expected)
    )
    clip, scale = model.abs().max().item(), model.square().mean().sqrt().item()
    own = own.to(model.device).clamp(-clip, clip)
    figures = {
        "mean": own.mean(),
        "mean_size": own.abs().mean(),
        "root_mean_square": own.square().mean().sqrt(),
        "zeros": (own == 0).double().mean(),
        "overlap": (own * model).mean() / (scale or 1),
    }
    return {"elements": own.numel(), "clip": clip} | {n: real(f.item()) for n, f in figures.items()}
