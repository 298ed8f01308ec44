"""Finds where an answer depends on memory that nothing gave a value, by filling that memory."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns

import torch

from ksweep._worker.buffers import State
from ksweep._worker.guards import Guards, filled_tensors
from ksweep._worker.kept import KeptAnswer
from ksweep._worker.protocol import Message
from ksweep._worker.tensors import FLOAT4, Tensor, dense, is_inexact, is_plain, widest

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


def _has_all_bits_set(tensor: Tensor) -> Tensor:
    """For each element. Arithmetic on such a number gives another NaN."""
    if is_inexact(tensor):
        return dense(tensor).to(widest(tensor)).isnan()
    found = (tensor.contiguous().unsqueeze(-1).view(torch.uint8) == 255).all(-1)
    return torch.stack([found, found], -1) if tensor.dtype == FLOAT4 else found


def _filled_elements(answer: KeptAnswer) -> State:
    parts = answer.parts
    names = [*answer.returned, *answer.written(), *answer.gradients.by_input()]
    plain = (n for n in names if isinstance(parts[n], torch.Tensor) and is_plain(parts[n]))
    found = {name: _has_all_bits_set(parts[name].detach()) for name in plain}
    return {name: filled for name, filled in found.items() if filled.any()}


def without_undefined(call: Callable[[], KeptAnswer]) -> KeptAnswer | None:
    """If a call leaves elements undefined, its answer with zeros there and a mask of the others."""
    with filled_tensors(0xFF):
        answer = call()
    if not (filled := _filled_elements(answer)):
        return None
    with filled_tensors(0):
        answer = call()
    for name, still in _filled_elements(answer).items():
        if name in filled:
            filled[name] &= ~still if still.shape == filled[name].shape else False
    answer.defined = {name: ~undefined for name, undefined in filled.items() if undefined.any()}
    return answer if answer.defined else None
