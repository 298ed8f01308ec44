"""Reduces tensors to the numbers that the supervisor judges by."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from ksweep._worker.indices import selected_values
from ksweep._worker.parking import dense_strides, unmap
from ksweep._worker.pieces import Index, indices, piece_length, pieces, working_device
from ksweep._worker.protocol import Message, real
from ksweep._worker.scales import Choice, Scales, chosen_pieces
from ksweep._worker.structures import named_tensors
from ksweep._worker.tensors import (
    CODED,
    FLOAT4,
    Tensor,
    dense,
    dense_shape,
    dtype_name,
    is_inexact,
    widest,
)

#: The members of protocol::Moments that are summed over a tensor's pieces.
SUMS = ("counted", "unequal", "higher", "larger", "r_size", "rr", "rx", "xx", "rs", "ss")
MOST_GAINS = 2**14
#: The statistics of a floating-point tensor come from about so many of its pieces at most.
MOST_SUMMED_PIECES = 64
MOST_SENSITIVITIES = 2**20


def magnitudes(tensor: Tensor) -> Tensor:
    """In float64, and zero where it is not finite."""
    return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0)


def _has_equality(value: Any) -> bool:
    """Whether == compares what it holds, and gives one answer."""
    kind: Any = type(value)
    return kind.__eq__ is not object.__eq__ and not named_tensors(value, "")


def unequal(first: Tensor, second: Tensor) -> Choice:
    """Chooses their elements that differ, in the shape of `dense`. NaN is equal to itself."""
    pair, device = [dense(t.detach()) for t in (first, second)], working_device(first, second)

    def choose(index: Index) -> Tensor:
        one, other = (tensor[index].to(device) for tensor in pair)
        if one.dtype != other.dtype or (is_inexact(one) and one.itemsize == 1):
            one, other = one.to(widest(one)), other.to(widest(other))
        differ = (one != other) & ~(one.isnan() & other.isnan())
        for tensor in pair:
            unmap(tensor[index])
        return differ

    return choose


def masks_of(choice: Choice, like: Tensor) -> Iterator[Tensor]:
    """For each piece of a tensor."""
    return map(choice, indices(dense_shape(like), working_device(like)))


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
    least = underflow.get(dtype_name(actual.dtype)) if expected.is_floating_point() else None
    if not exact and distance.numel() > 0 and math.isfinite(distance.max().item()):
        return distance if least is None else torch.threshold_(distance, least, 0)
    same = actual == expected if exact else found == wanted
    if exact:  # Integers past 2^53 can differ although their float64 values do not.
        distance.clamp_min_(1)
    if least is not None:  # A right answer overflows and underflows where its dtype must.
        same |= (found.isinf() & (actual == expected.to(actual.dtype))) | (distance <= least)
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
    counts = [mask.count_nonzero().double() for mask in (weight, *ways)]
    fits = [relative.dot(own), own.dot(own), relative.dot(shared), shared.dot(shared)]
    return torch.stack([*counts, relative.abs().sum(), relative.dot(relative), *fits])


class _Sample:
    """About `most` of so many elements, which come in pieces."""

    def __init__(self, count: int, most: int) -> None:
        self._step = -(-count // most) | 1  # An odd step meets every column of a usual matrix.
        self._length, self._seen = -(-count // self._step), 0
        # One block. A small one for each piece would keep the heap from reusing the pieces' memory.
        self.values: Tensor = None

    def add(self, flat: Tensor) -> None:
        if self.values is None:
            self.values = flat.new_empty(self._length)
        taken, start = flat[-self._seen % self._step :: self._step], -(-self._seen // self._step)
        self.values[start : start + taken.numel()] = taken
        self._seen += flat.numel()


def _gains(got: Tensor, want: Tensor, underflow: Message, largest: float) -> Message:
    """Of the elements that are finite, not zero and no larger than `largest`."""
    if not got.is_floating_point() or want.is_complex():
        return {}
    want = want.double()
    gains = distances(got, want, underflow).copysign_(got.double() - want) / want
    gains = gains[gains.isfinite() & (want.abs() <= largest)].cpu()
    if (count := gains.numel()) == 0:
        return {}
    ranks = ((count - 1) * quarter // 4 + 1 for quarter in (1, 2, 3))
    low, median, high = (gains.kthvalue(rank).values.item() for rank in ranks)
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
    choice: Choice | None = None,
) -> Message:
    """Under a choice of elements, the others play no part."""
    if not isinstance(actual, torch.Tensor) or not isinstance(expected, torch.Tensor):
        return deviation_of_objects(actual, expected)
    if actual.shape != expected.shape or actual.numel() == 0:
        return {}
    if actual.dtype != expected.dtype and {actual.dtype, expected.dtype} <= {torch.uint8, *CODED}:
        actual, expected = actual.view(torch.uint8), expected.view(torch.uint8)
    got, want = dense(actual.detach()), dense(expected.detach())
    if got.shape != want.shape:  # Only one of them is packed.
        return {"worst": "inf"}
    if choice is not None and all(mask.all() for mask in masks_of(choice, actual)):
        choice = None
    scales = Scales(want, tolerance, choice)
    if scales.count == 0:
        return {"left_out": True}
    give = sensitivity if tolerance["sensitivity_weight"] else None
    found = _between([got, want, give], scales, tolerance, underflow, choice)
    return found | {"index": found["index"] // 2} if actual.dtype == FLOAT4 else found


def _median(tensor: Tensor, count: int, choice: Choice | None) -> float:
    sample = _Sample(count, MOST_SENSITIVITIES)
    for _, _, (piece,) in chosen_pieces(choice, tensor):
        sample.add(piece.reshape(-1))
    return float(sample.values.median())


def _allowed(size: Tensor, scale: Tensor, tolerance: Message) -> Tensor:
    """Before any sensitivity."""
    allowed = (size + scale).mul_(float(tolerance["relative"]))
    if tolerance["step"]:
        allowed += (size * tolerance["step_share"]).clamp_min_(tolerance["step"])
    return allowed


def _step_between_summed_pieces(tensor: Tensor, count: int, tolerance: Message) -> int:
    """Integers and quantised values are all summed, since their few unequal ones are counted."""
    if not is_inexact(tensor) or tolerance["step"]:
        return 1
    return count // piece_length(count, working_device(tensor)) // MOST_SUMMED_PIECES | 1


def _between(
    tensors: list[Tensor],
    scales: Scales,
    tolerance: Message,
    underflow: Message,
    choice: Choice | None,
) -> Message:
    """`tensors` are the actual one, the expected one, and its sensitivity or None."""
    median_sensitivity = 0.0 if tensors[2] is None else _median(tensors[2], scales.count, choice)
    worst: Message = {"worst": -1.0}
    largest_error, moments = 0.0, torch.zeros(len(SUMS), dtype=torch.float64, device="cpu")
    samples = [_Sample(scales.count, MOST_GAINS) for _ in range(2)]
    summed, step = 0, _step_between_summed_pieces(tensors[0], scales.count, tolerance)
    for number, (index, mask, own) in enumerate(chosen_pieces(choice, *tensors)):
        share = scales.share(index, own[1])
        got, want, give = own[0].reshape(-1), own[1].reshape(-1), own[2]
        error, size = distances(got, want, underflow), magnitudes(want)
        counted = error
        if scales.largest_ordinary < scales.largest:
            counted = error.masked_fill((size > scales.largest_ordinary) & error.isfinite(), 0)
        largest_error = max(largest_error, counted.max().item())
        scale = (share * scales.typical).clamp_min_(tolerance["magnitude"])
        allowed = _allowed(size, scale, tolerance)
        if give is not None:
            allowed += tolerance["sensitivity_weight"] * (
                give.reshape(-1).double() + median_sensitivity * share
            )
        if tolerance["statistics"] and number % step == 0:
            size.masked_fill_(size > scales.largest_ordinary, math.inf)
            moments += _moments(got, want, error, size, scale).cpu()
            summed += got.numel()
        if tolerance["statistics"]:
            samples[0].add(got)
            samples[1].add(want)
        ratios = error.div_(allowed).nan_to_num_(0, math.inf)
        if (ratio := ratios.max().item()) > worst["worst"]:
            place = int(ratios.argmax())
            within = int(place if mask is None else mask.nonzero()[place, 0])
            strides = dense_strides(tensors[0].shape)
            start = sum(cut.start * stride for cut, stride in zip(index, strides))
            worst = {"worst": ratio, "index": start + within}
            worst |= {"found": _parts(got[place]), "expected": _parts(want[place])}
    statistics: Message = {"elements": summed or scales.count}
    if tolerance["statistics"]:
        statistics |= zip(SUMS, map(real, moments.tolist()))
        statistics |= _gains(
            samples[0].values, samples[1].values, underflow, scales.largest_ordinary
        )
    return worst | {
        "worst": real(worst["worst"]),
        "largest_error": real(largest_error),
        "largest": scales.largest,
        "largest_ordinary": scales.largest_ordinary,
        "typical": real(scales.typical),
        "any_finite": scales.any_finite,
        "all_finite": scales.all_finite,
        "median_sensitivity": real(median_sensitivity),
        "moments": statistics,
    }


def share_apart(actual: Any, expected: Any) -> float:
    """The largest distance between two tensors, as a share of the second's largest element."""
    are_tensors = isinstance(actual, torch.Tensor) and isinstance(expected, torch.Tensor)
    if not are_tensors or actual.shape != expected.shape:
        return math.inf
    distance = largest = 0.0
    for _, (got, want) in pieces(dense(actual.detach()), dense(expected.detach())):
        if want.numel() > 0:
            distance = max(distance, distances(got, want, {}).max().item())
            largest = max(largest, magnitudes(want).max().item())
    return distance / largest if largest else math.inf if distance else 0.0


def selection_deviation(
    actual: Any, expected: Any, tolerance: Message, inputs: list[Tensor], outputs: list[Tensor]
) -> Message | None:
    """None unless the two are indices that select from one of the inputs."""
    pair = tolerance["selected"] and selected_values(actual, expected, inputs, outputs)
    if not pair:
        return None
    by_value = tolerance | {"relative": tolerance["selected"]}
    return deviation(pair[0], pair[1], by_value, {}) | {"selected": True}
