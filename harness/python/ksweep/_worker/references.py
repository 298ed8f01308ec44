"""Calls of a workload's reference."""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker import gradients, passes, tensors, values
from ksweep._worker.buffers import Buffers, State
from ksweep._worker.gradients import Gradients
from ksweep._worker.kept import KeptAnswer, state_after, views_of
from ksweep._worker.marks import Marks
from ksweep._worker.modules import Reached
from ksweep._worker.protocol import Message
from ksweep._worker.structures import map_tensors, named_inputs, tensors_in
from ksweep._worker.switches import autocasting, generator_states
from ksweep._worker.tensors import Tensor, is_inexact, is_plain

#: A request for the reference that changes nothing but, if asked, the inputs' width.
PLAIN_CALL: Message = {"source": "drawn", "values": "", "autocast": "", "rearrange": False}
PLAIN_CALL |= {"seed": 0, "nudges": [], "weight_nudge": 0}


def _in_dtype_of(reference: Callable[..., Any], inputs: Any, widen: bool) -> Callable[..., Any]:
    """A module is cast to float64, or back from it to the inputs' dtype."""
    module: Any = reference
    if not isinstance(module, torch.nn.Module):
        return reference
    held = {t.dtype for t in (*module.parameters(), *module.buffers()) if is_inexact(t)}
    given = [tensor.dtype for tensor in tensors_in(inputs) if tensor.is_floating_point()]
    narrows = held == {torch.float64} and given and not widen
    dtype = given[0] if narrows else torch.float64
    if not (widen or narrows) or held <= {dtype} or any(kind.is_complex for kind in held):
        return reference
    cast: Callable[..., Any] = copy.deepcopy(module).to(dtype)
    return cast


def _nudge(tensor: Tensor, share: float, seed: int) -> None:
    normal = tensors.normal_like(tensor, torch.float64, seed)
    tensor.mul_(1 + share * (normal + normal.sign() / 2))


def _copies(given: Any, request: Message) -> Any:
    seeds, nudges = itertools.count(request["seed"]), iter(request["nudges"])

    def copy_one(original: Tensor) -> Tensor:
        nudge = next(nudges, 0) * (is_inexact(original) and is_plain(original))
        if request["widen"]:
            tensor = tensors.widened_copy(original)
        else:
            tensor = original.detach().clone() if nudge else values.copy_of(original).detach()
        if nudge and tensor.itemsize > 1:
            _nudge(tensor, nudge, next(seeds))
        return tensors.rearranged(tensor) if request["rearrange"] else tensor

    return values.tied(map_tensors(copy_one, given), given)


def _nudge_parameters(
    declared: Any, cast: Any, request: Message, undo: contextlib.ExitStack
) -> None:
    """`cast` reaches the same parameters as `declared`, or wider copies of them."""
    least, sides = request["weight_nudge"], (Reached(roots).weights() for roots in (declared, cast))
    for number, ((_, own), (_, weight)) in enumerate(zip(*sides), len(request["nudges"])):
        if type(weight) is torch.nn.Parameter and is_inexact(weight) and weight.itemsize > 1:
            share = math.copysign(max(abs(least), torch.finfo(own.dtype).eps / 2), least)
            undo.callback(weight.data.copy_, weight.detach().clone())
            _nudge(weight.data, share, request["seed"] + number)


class ReferenceSide:
    def __init__(self, marks: Marks, request: Message) -> None:
        """`request` prepared the case."""
        self._marks, self._device_type = marks, request["device_type"]
        self._differentiates = request["case"].get("pass", "fwd") != "fwd"
        self._has_effects = not request["brief_check"]
        self._written: set[str] = set()
        self.buffers = Buffers()
        #: The places of the inputs that the workload returns, if it returns nothing else.
        self.echoed: list[int] | None = None

    def answer(
        self, source: Workload, given: Any, request: Message, like: Gradients
    ) -> tuple[KeptAnswer, list[str]]:
        """Calls it on copies of the values `given`, and differentiates it as `like` was.

        Also returns the parts that have no partner.
        """
        with contextlib.ExitStack() as undo:
            answer, inputs = self._forward(source, given, request, undo)
            shapes = [output.shape for output in gradients.inexact_of(answer.output)]
            if not like.of_outputs or shapes != [seed.shape for seed in like.of_outputs]:
                return answer, []
            seeds = [seed.contiguous() if is_plain(seed) else seed for seed in like.of_outputs]
            answer.gradients = gradients.differentiate(answer.output, inputs, seeds)
        return answer, gradients.pair_parameters(answer.gradients, like)

    def _forward(
        self, source: Workload, given: Any, request: Message, undo: contextlib.ExitStack
    ) -> tuple[KeptAnswer, Any]:
        assert source.reference is not None
        if source.reset is not None:
            source.reset()
        has_buffers = self._has_effects and request["source"] != "as_built"
        if has_buffers:
            self.buffers.load_theirs([source.reference, given])
        inputs = _copies(given, request)
        if self._differentiates:
            self._marks.flag(inputs)
        reference = _in_dtype_of(source.reference, inputs, request["widen"])
        if request["weight_nudge"] and self._has_effects:
            _nudge_parameters([source.reference, inputs], [reference, inputs], request, undo)
        step = autocasting(reference, request["autocast"], self._device_type)
        arguments = passes.arguments_from(inputs, source.in_place)
        states = generator_states() if self._has_effects else None
        output = passes.call([step], arguments, source.in_place)
        if self.echoed is not None:
            output = self._echoing(output, arguments)
        answer = KeptAnswer(request["values"], tensors.snapshot(output), is_reference=True)
        if self._has_effects:
            now = named_inputs(arguments, given)
            answer.draws, answer.views = states != generator_states(), views_of(output, now)
            answer.before = named_inputs(given, given) | self.buffers.initial
            buffers = self.buffers.read_theirs([reference, given]) if has_buffers else {}
            self._add_effects(answer, now, buffers, is_nudged=bool(request["weight_nudge"]))
        return answer, inputs

    def _echoing(self, output: Any, arguments: tuple[Any, ...]) -> Any:
        """Work in place may return what it wrote, or nothing. The two sides need not agree."""
        own, given = passes.echoed_places(output, arguments), tensors_in(arguments)
        assert self.echoed is not None
        # With `in_place`, returning nothing stands for all the inputs.
        nothing: list[list[int]] = [[], list(range(len(given)))]
        differs = (
            own is not None and own != self.echoed and (own in nothing or self.echoed in nothing)
        )
        return [given[place] for place in self.echoed] if differs else output

    def find_written_buffers(self, source: Workload, given: Any) -> None:
        self.buffers.written = set()
        for widen in (False, True):
            with contextlib.suppress(Exception):  # The check's own call of it will say why.
                self.answer(source, given, PLAIN_CALL | {"widen": widen}, Gradients())
                return

    def _add_effects(
        self, answer: KeptAnswer, inputs: State, buffers: State, is_nudged: bool
    ) -> None:
        if is_nudged:  # Then a tensor differs from its values, whether the call wrote it or not.
            inputs, buffers = (
                {n: t for n, t in state.items() if n in self._written}
                for state in (inputs, buffers)
            )
        answer.after = state_after(inputs, answer.before, are_private=True)
        answer.after |= state_after(buffers, answer.before)
        self._written.update(answer.written())
        self.buffers.written = self._written & self.buffers.initial.keys()
