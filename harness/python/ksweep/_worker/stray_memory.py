"""Finds where an answer depends on memory that nothing gave a value, by filling that memory."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns

import torch

from ksweep._worker.buffers import State
from ksweep._worker.guards import Guards, filled_tensors
from ksweep._worker.kept import KeptAnswer
from ksweep._worker.parking import device_of
from ksweep._worker.pieces import fill, holds_everywhere
from ksweep._worker.protocol import Message
from ksweep._worker.shelf import Shelf
from ksweep._worker.tensors import FLOAT4, Tensor, dense, dense_shape, is_inexact, is_plain, widest

HARMLESS: Message = {"around_inputs": None, "around_new": None}


def first_read(call: Callable[[Guards], KeptAnswer], fills: Message, limit_ns: int) -> Message:
    """The first guard byte that changes a call's answer, as protocol::Trespass has it."""
    end = perf_counter_ns() + limit_ns
    control = call(guards := Guards(HARMLESS))
    noise = control.distance(call(Guards(HARMLESS)))

    def matters(around: str, only: tuple[int, int] | None = None) -> bool:
        return control.distance(call(Guards(HARMLESS | {around: fills[around]}, only))) > 4 * noise

    for number, housing in enumerate(guards.of_inputs):
        low, high = 0, len(housing.bytes)  # The first `high` bytes matter, and `low` do not.
        if perf_counter_ns() > end or not matters("around_inputs", (number, high)):
            continue
        while high - low > 1 and perf_counter_ns() < end:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if matters("around_inputs", (number, middle)) else (middle, high)
            )
        return housing.place(low if high - low == 1 else None)
    is_new = perf_counter_ns() < end and matters("around_new")
    return {"tensor": "the elements that it wrote to its own tensors"} if is_new else {}


def _has_all_bits_set(piece: Tensor) -> Tensor:
    """For each element. Arithmetic on such a number gives another NaN."""
    if is_inexact(piece):
        return dense(piece).to(widest(piece)).isnan()
    found = (piece.contiguous().unsqueeze(-1).view(torch.uint8) == 255).all(-1)
    return torch.stack([found, found], -1) if piece.dtype == FLOAT4 else found


def _unfilled_elements(answer: KeptAnswer, shelf: Shelf) -> State:
    """For the parts in which some element has all its bits set, a mask of the others."""
    masks, parts = {}, answer.parts
    for name in [*answer.returned, *answer.written(), *answer.gradients.by_input()]:
        part = parts[name]
        if not isinstance(part, torch.Tensor) or not is_plain(part):
            continue
        if not holds_everywhere(lambda piece: ~_has_all_bits_set(piece), part):
            mask = shelf.zeros(dense_shape(part), torch.bool, device_of(part))
            masks[name] = fill(mask, lambda piece: ~_has_all_bits_set(piece), part)
    return masks


def without_undefined(call: Callable[[], KeptAnswer], shelf: Shelf) -> KeptAnswer | None:
    """If a call leaves elements undefined, its answer with zeros there and a mask of the others."""
    with filled_tensors(0xFF):
        answer = call()
    if not (defined := _unfilled_elements(answer, shelf)):
        return None
    with filled_tensors(0):
        answer = call()
    # An element that has all its bits set in both calls is a result.
    for name, unfilled in _unfilled_elements(answer, shelf).items():
        if name in defined and unfilled.shape == defined[name].shape:
            fill(defined[name], lambda first, second: first | ~second, defined[name], unfilled)
        else:
            defined.pop(name, None)
    answer.defined = {
        n: mask for n, mask in defined.items() if not holds_everywhere(torch.clone, mask)
    }
    return answer if answer.defined else None
