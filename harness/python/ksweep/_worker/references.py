"""Calls of a workload's reference."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ksweep._scenario import Workload
from ksweep._worker import cuts, gradients, tensors
from ksweep._worker.buffers import Buffers, State
from ksweep._worker.gradients import Gradients
from ksweep._worker.kept import KeptAnswer, state_after
from ksweep._worker.marks import Marks
from ksweep._worker.modules import Reached
from ksweep._worker.precision import without_rounding
from ksweep._worker.protocol import Message
from ksweep._worker.reference_call import ReferenceCall, with_tensors
from ksweep._worker.reference_inputs import nudge_parameters
from ksweep._worker.shelf import Shelf
from ksweep._worker.slices import Assembly, Key, SliceCall, Slicing
from ksweep._worker.structures import map_leaves, map_tensors, named_inputs, tensors_in
from ksweep._worker.tensors import Tensor

#: A request for the reference that changes nothing but, if asked, the inputs' precision.
PLAIN_CALL: Message = {"source": "drawn", "values": "", "autocast": "", "rearrange": False}
PLAIN_CALL |= {"seed": 0, "nudges": [], "weight_nudge": 0, "slices": 1}


class ReferenceSide:
    def __init__(self, marks: Marks, shelf: Shelf, request: Message) -> None:
        """`request` prepared the case."""
        self.marks, self._shelf, self.device_type = marks, shelf, request["device_type"]
        self.differentiates = request["case"].get("pass", "fwd") != "fwd"
        self.has_effects = not request["brief_check"]
        self.written: set[str] = set()  # The inputs and buffers that any call has written.
        self.buffers = Buffers()
        #: The places of the inputs that the workload returns, if it returns nothing else.
        self.echoed: list[int] | None = None
        self.slicing: Slicing | None = None
        self.in_16_bits: list[Key] = []  # Those of the workload's parts.

    @contextlib.contextmanager
    def _set_up(
        self, source: Workload, given: Any, request: Message, cut: Sequence[int] = ()
    ) -> Iterator[ReferenceCall]:
        if source.reset is not None:
            source.reset()
        if self.has_effects and request["source"] != "as_built":
            self.buffers.load_theirs([source.reference, given])
        with contextlib.ExitStack() as undo:
            if request["precision"] == "float32":
                undo.enter_context(without_rounding())
            own = ReferenceCall(self, source, given, request, cut)
            if request["weight_nudge"] and self.has_effects:
                roots = [source.reference, own.inputs], [own.reference, own.inputs]
                nudge_parameters(*roots, request, self._shelf, undo)
            yield own

    def answer(
        self, source: Workload, given: Any, request: Message, like: Gradients
    ) -> KeptAnswer | None:
        """Calls it on copies of the values `given`, and differentiates it as `like` was.

        None if it gave up on slices that would take too long.
        """
        call = self._whole if request["slices"] == 1 else self._in_slices
        if (answer := call(source, given, request, like.of_outputs)) is None:
            return None
        if answer.gradients.of_outputs:
            answer.unpaired = gradients.pair_parameters(answer.gradients, like)
        # Only their number matters from here on, and they may be wider copies of the weights.
        answer.gradients.parameters = [None] * len(answer.gradients.parameters)
        answer.gradients.of_outputs = []
        self.note_writes(answer)
        return answer.shelve(self._shelf)

    def _whole(
        self, source: Workload, given: Any, request: Message, seeds: list[Tensor]
    ) -> KeptAnswer:
        with self._set_up(source, given, request) as own:
            output, arguments = own.forward(own.inputs)
            differentiates = bool(seeds) and [seed.shape for seed in seeds] == [
                tensor.shape for tensor in gradients.inexact_of(output)
            ]
            answer = self._answer_of(own, request, self._shelf.copy(output))
            if self.has_effects:
                now = named_inputs(arguments, given)
                has_buffers = request["source"] != "as_built"
                buffers = self.buffers.read_theirs([own.reference, given]) if has_buffers else {}
                self._add_effects(
                    answer, given, now, buffers, is_nudged=bool(request["weight_nudge"])
                )
            if differentiates:
                output = map_leaves(tensors.read, output)
                answer.gradients = gradients.differentiate(
                    output, own.inputs, seeds, copy=self._shelf.copy, of_reference=True
                )
                answer.elapsed_ns += answer.gradients.elapsed_ns
        return answer

    def _answer_of(self, own: ReferenceCall, request: Message, output: Any) -> KeptAnswer:
        answer = KeptAnswer(
            request["values"], map_tensors(lambda t: t.detach(), output), is_reference=True
        )
        answer.draws, answer.views, answer.elapsed_ns = own.draws, own.views, own.elapsed_ns
        return answer

    def _in_slices(
        self, source: Workload, given: Any, request: Message, seeds: list[Tensor]
    ) -> KeptAnswer | None:
        assert self.slicing is not None
        cut = [place for one in self.slicing.cuts for place in one.dims]
        assembly, inputs = Assembly(self.slicing, self._shelf, self.in_16_bits), tensors_in(given)
        with self._set_up(source, given, request, cut) as own:
            if not assembly.run(
                own.call_slice, inputs, seeds, request["slices"], request["limit_ns"]
            ):
                return None
        parts, places = assembly.parts, itertools.count()
        answer = self._answer_of(
            own, request, map_leaves(lambda _: parts["output", next(places)], own.structure)
        )
        answer.elapsed_ns = 0
        if self.has_effects:
            after = with_tensors(given, given, lambda place, t: parts.get(("after", place), t))
            self._add_effects(answer, given, named_inputs(after, given), {}, is_nudged=False)
        if any(kind in ("gradient", "parameter") for kind, _ in parts):
            answer.gradients = Gradients(
                seeds,
                [parts.get(("gradient", place)) for place in range(len(inputs))],
                [parts["parameter", key] for key in own.parameters],
                list(own.parameters.values()),
            )
        return answer

    def find_slices(
        self, source: Workload, given: Any, request: Message
    ) -> tuple[Slicing | None, Message]:
        """With the reply to protocol::FindSlices."""

        @contextlib.contextmanager
        def caller(cut: Sequence[int]) -> Iterator[SliceCall]:
            with self._set_up(source, given, request, cut) as own:
                yield own.call_slice
                buffers = self.buffers.read_theirs([own.reference, given])
                if not all(
                    tensors.holds(now, self.buffers.initial[n]) for n, now in buffers.items()
                ):
                    raise ValueError("it writes to its buffers")

        slicing, ran = cuts.find_slicing(tensors_in(given), caller, self._shelf)
        if slicing is None:
            return None, {"raised": not ran}
        weights = [weight for _, weight in Reached(source.reference).weights()]
        usual = cuts.usual_count(slicing, tensors_in(given), weights)
        return slicing, {"most": slicing.most(), "usual": usual}

    def find_written_buffers(self, source: Workload, given: Any) -> None:
        self.buffers.written = set()
        for precision in ("", "float64"):
            with contextlib.suppress(Exception):  # The check's own call of it will say why.
                self.answer(source, given, PLAIN_CALL | {"precision": precision}, Gradients())
                return

    def _add_effects(
        self, answer: KeptAnswer, given: Any, inputs: State, buffers: State, is_nudged: bool
    ) -> None:
        if is_nudged:  # Then a tensor differs from its values, whether the call wrote it or not.
            inputs, buffers = (
                {n: t for n, t in state.items() if n in self.written} for state in (inputs, buffers)
            )
        answer.before = self.state_before(given)
        answer.after = state_after(inputs, answer.before)
        answer.after |= state_after(buffers, answer.before, self._shelf.copy)

    def state_before(self, given: Any) -> State:
        return named_inputs(given, given) | self.buffers.initial if self.has_effects else {}

    def note_writes(self, answer: KeptAnswer) -> None:
        if self.has_effects:
            self.written.update(answer.written())
            self.buffers.written = self.written & self.buffers.initial.keys()
