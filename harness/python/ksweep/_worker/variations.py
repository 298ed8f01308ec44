"""Other values for a workload's inputs than its scenario draws."""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch

from ksweep._worker.parking import device_of
from ksweep._worker.pieces import fill, holds_everywhere, pieces
from ksweep._worker.protocol import Message
from ksweep._worker.shelf import Shelf
from ksweep._worker.structures import map_tensors, tensors_in
from ksweep._worker.tensors import Tensor, are_identical, is_inexact, is_plain, unexpanded, widest

#: More equal slices than this come from a constant, or from a dtype that has few values.
MOST_TWINS = 4
MOST_TWIN_CANDIDATES = 4096


def constant_of(tensor: Tensor) -> float | None:
    """The value of all its elements, if `fill_varied` can give it others.

    That is 0 or 1, or in a parameter of several elements any other, such as a PReLU's slope.
    """
    if not is_plain(tensor) or not tensor.is_floating_point() or tensor.itemsize < 2:
        return None
    if tensor.is_meta or tensor.numel() == 0 or 0 in tensor.stride() or tensor.is_inference():
        return None
    first: float = tensor.detach()[(0,) * tensor.dim()].item()
    is_learned = isinstance(tensor, torch.nn.Parameter) and tensor.numel() > 1 and abs(first) < 1e4
    may_vary = first in (0, 1) or is_learned
    return first if may_vary and holds_everywhere(lambda piece: piece == first, tensor) else None


def fill_varied(target: Tensor, constant: float, seed: int) -> Tensor:
    """Gives it values near that constant, which are exact in 16 bits.

    A variance stays positive.
    """
    generator = torch.Generator(device_of(target)).manual_seed(seed)

    def draw(piece: Tensor) -> Tensor:
        steps = torch.empty(piece.shape, dtype=torch.int8, device=piece.device)
        steps.random_(1, 33, generator=generator)
        # Zeros become 1/64 to 1/2. Any other is multiplied by 1/2 to 3/2, but never by 1.
        factors = (steps + 15 + (steps > 16)) if constant else steps
        return factors.bfloat16() * (constant / 32 if constant else 1 / 64)

    return fill(target, draw, target)


def _wide(piece: Tensor) -> Tensor:
    return piece.to(widest(piece))


def _twins_along(tensor: Tensor, position: list[int], dim: int) -> list[int]:
    """The slices along a dimension that repeat the one in which that element lies.

    A kernel may rely on such repeats, as on those in a rotary embedding's table.
    """
    line = tensor[(*position[:dim], slice(None), *position[dim + 1 :])]
    own, value = tensor.select(dim, position[dim]), line[position[dim]].item()
    found = (
        (index[0].start if index else 0) + place
        for index, (piece,) in pieces(line)
        for place in (_wide(piece) == value).nonzero()[:, 0].tolist()
    )
    candidates = itertools.islice(found, MOST_TWIN_CANDIDATES)
    equal = (place for place in candidates if are_identical(tensor.select(dim, place), own))
    twins = list(itertools.islice(equal, MOST_TWINS + 1))
    return twins if position[dim] in twins and len(twins) <= MOST_TWINS else [position[dim]]


def _nth_nonzero(tensor: Tensor, number: int) -> int:
    """Its place in row-major order."""
    start = 0
    for _, (piece,) in pieces(tensor):
        is_nonzero = _wide(piece).reshape(-1) != 0
        if number < (count := int(is_nonzero.sum())):
            return start + int(is_nonzero.nonzero()[number, 0])
        start, number = start + piece.numel(), number - count
    raise IndexError(number)


def _add_spikes(result: Tensor, tensor: Tensor, count: int, request: Message) -> None:
    """`count` of the tensor's elements may change: all, or those that are not zero."""
    for spike in range(request["spikes"]):
        place = count - 1 - spike * count // request["spikes"]
        place = place if count == tensor.numel() else _nth_nonzero(tensor, place)
        shape = tensor.shape
        position = [place // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape)]
        twins = (_twins_along(tensor, position, dim) for dim in range(tensor.dim()))
        for index in itertools.product(*twins):
            result[index].copy_(_wide(result[index]) + request["spike"] / (spike + 1))


def _transformed(expanded: Tensor, request: Message, shelf: Shelf) -> Tensor:
    if not is_inexact(expanded) or not is_plain(expanded) or expanded.numel() == 0:
        return expanded
    tensor = unexpanded(expanded.detach(), expanded)
    count = tensor.numel()
    if request["keeps_structure"]:
        count = sum(int(_wide(piece).count_nonzero()) for _, (piece,) in pieces(tensor)) or count
    keeps_zeros = count < tensor.numel()
    if keeps_zeros and holds_everywhere(lambda p: (_wide(p) == 0) | (_wide(p) == 1), tensor):
        return expanded

    def transform(piece: Tensor) -> Tensor:
        wide = _wide(piece)
        moved = wide * request["scale"] + request["shift"]
        return moved.where(wide != 0, wide) if keeps_zeros else moved

    result = fill(shelf.zeros(tensor.shape, tensor.dtype, device_of(tensor)), transform, tensor)
    _add_spikes(result, tensor, count, request)
    return result.expand(expanded.shape)


def vary(drawn: Any, originals: Any, request: Message, shelf: Shelf) -> Any:
    """Applies the rest of a Draw to the values that its salt gave."""
    transforms = request["scale"] != 1 or request["shift"] or request["spikes"]
    others = enumerate(tensors_in(drawn))

    def choose(original: Tensor) -> Tensor:
        place, tensor = next(others)
        if request["only"] and place not in request["only"]:
            return original
        if request["varies_constants"] and (constant := constant_of(tensor)) is not None:
            target = shelf.zeros(tensor.shape, tensor.dtype, device_of(tensor))
            return fill_varied(target, constant, place)
        return _transformed(tensor, request, shelf) if transforms else tensor

    return map_tensors(choose, originals if request["only"] else drawn)
