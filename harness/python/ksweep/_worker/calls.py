"""Untimed calls of the workload that was timed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import Any

from ksweep._scenario import Workload
from ksweep._worker import gradients, passes, tensors, values
from ksweep._worker.buffers import Buffers
from ksweep._worker.deviation import share_apart
from ksweep._worker.guards import Guards
from ksweep._worker.kept import (
    KeptAnswer,
    named_outputs,
    output_labels,
    state_after,
    views_of,
)
from ksweep._worker.marks import Marks
from ksweep._worker.modules import Reached
from ksweep._worker.protocol import Message
from ksweep._worker.shelf import Shelf
from ksweep._worker.structures import leaves, map_leaves, map_tensors, named_inputs, tensors_in
from ksweep._worker.switches import generator_states
from ksweep._worker.tensors import Tensor, wait_for_gpu

#: Gives the gradients of an output's floating-point tensors, from which backward starts.
Seeder = Callable[[Any], list[Tensor]]


def random_seeder(seed: int) -> Seeder:
    return lambda output: passes.random_gradients(gradients.inexact_of(output), seed)


def _are_writable(own: list[Tensor]) -> bool:
    are_ordinary = all(
        tensors.is_plain(t) and not t.requires_grad and not t.is_inference() for t in own
    )
    return are_ordinary and not values.may_share_memory(own)


class TimedSide:
    def __init__(self, timed: Workload, marks: Marks, shelf: Shelf, request: Message) -> None:
        """`request` prepared the case."""
        self._timed, self._marks, self._shelf = timed, marks, shelf
        self.inputs: Any = ()  # The timed tensors.
        self._pass = request["case"].get("pass", "fwd")
        self._has_effects = not request["brief_check"]
        self.buffers = Buffers()
        self.echoed: list[int] | None = None  # As `echoed_places` has it, for the latest answer.

    def load(self, given: Any, always: tuple[int, ...] = ()) -> Any:
        """Does all that comes before a timed call, and gives the timed tensors those values."""
        if self._timed.reset is not None:
            self._timed.reset()
        passes.inputs_of(self._timed)  # For whatever else a function that makes them does.
        wait_for_gpu()
        return self._as_leaves(values.load(self.inputs, given, always))

    def _as_leaves(self, inputs: Any) -> Any:
        if self._pass != "fwd":
            inputs = passes.without_graphs(inputs)
            self._marks.flag(inputs)
        return inputs

    def call(self, inputs: Any) -> Any:
        return self._call(passes.arguments_from(inputs, self._timed.in_place))

    def _call(self, arguments: Any) -> Any:
        return passes.call(passes.steps_of(self._timed), arguments, self._timed.in_place)

    def _housed(self, inputs: Any, guards: Guards) -> Any:
        own = passes.arguments_from(inputs, self._timed.in_place and self._pass == "fwd")
        names = {id(tensor): name for name, tensor in named_inputs(own, own).items()}
        return self._as_leaves(guards.house(own, names))

    def answer(
        self,
        name: str,
        given: Any,
        inputs: Any,
        seeder: Seeder | None,
        guards: Guards | None = None,
    ) -> KeptAnswer:
        """Calls it on `inputs`, into which `load` has just put the values `given`."""
        inputs = self._housed(inputs, guards) if guards else inputs
        has_own_check = self._timed.check is not None  # Which may differentiate the answer.
        needs_graph = has_own_check or seeder is not None
        with self._arguments(inputs, given, guards) as arguments:
            answer = self._forward(name, given, arguments, guards, needs_graph)
        answer.inputs = inputs
        if seeder is not None:
            answer.gradients = gradients.differentiate(
                answer.output,
                inputs,
                self._shelf.keep(seeder(answer.output)),
                copy=self._shelf.copy,
                watching=guards.watching if guards else contextlib.nullcontext,
            )
        answer.trespass = guards.trespass() if guards else {}
        return answer.shelve(self._shelf, keeps_graph=has_own_check)

    @contextlib.contextmanager
    def _arguments(self, inputs: Any, given: Any, guards: Guards | None) -> Iterator[Any]:
        """Those for one call. Work in place gets `inputs` themselves where it can.

        Copies would lie at changing addresses, and so hide an answer that is cached by its address.
        """
        # Autograd lets no call write to a leaf, so only a forward pass can do without copies.
        is_forward = self._pass == "fwd"
        copies = self._timed.in_place and not (guards and is_forward)
        if copies and is_forward and self._has_effects and _are_writable(tensors_in(inputs)):
            try:
                yield map_tensors(lambda tensor: tensor.detach(), inputs)
            finally:
                values.load(inputs, given)
            return
        with guards.watching() if guards else contextlib.nullcontext():
            arguments = passes.arguments_from(inputs, copies)
        yield arguments

    def _forward(
        self, name: str, given: Any, arguments: Any, guards: Guards | None, needs_graph: bool
    ) -> KeptAnswer:
        watching = guards.watching if guards else contextlib.nullcontext
        before = named_inputs(given, given) | self.buffers.load_ours() if self._has_effects else {}
        now = named_inputs(arguments, given) if self._has_effects else {}
        versions = {name: t._version for name, t in now.items() if not t.is_inference()}
        states = generator_states() if self._has_effects else None
        with watching():
            output = self._call(arguments)
        has_graph = needs_graph and any(tensor.requires_grad for tensor in tensors_in(output))
        kept = tensors.snapshot(output) if has_graph else self._shelf.copy(output)
        answer = KeptAnswer(name, kept, before=before)
        answer.lazy = next((type(o).__name__ for o in leaves(output) if tensors.is_lazy(o)), "")
        if self._has_effects:
            answer.draws = states != generator_states()
            self.echoed = passes.echoed_places(output, arguments)
            untouched = {n: now[n] for n, version in versions.items() if now[n]._version == version}
            now = named_inputs(arguments, given)
            answer.after = state_after(now | self.buffers.read_ours(), before, self._shelf.copy)
            written, views = answer.written(), views_of(output, untouched)
            answer.views = {} if written else views  # It may have written through any of them.
        if guards:
            guards.name_new(
                now | {n: t for n, t in named_outputs(output).items() if tensors_in(t, False)}
            )
        return answer

    def label(self, answer: KeptAnswer) -> None:
        """Gives its parts the names by which the user knows them."""
        echoed = [f"input {place}" for place in self.echoed or ()]
        answer.labels = dict(zip(answer.outputs, output_labels(answer.output) or echoed))
        if parameters := answer.gradients.parameters:
            weights = Reached([passes.steps_of(self._timed), self.inputs]).weights()
            paths = {id(weight): path for path, weight in weights}
            found = (paths.get(id(parameter), "") for parameter in parameters)
            answer.labels |= zip(answer.gradients.by_parameter(), found)

    def time_call(self, given: Any, always: tuple[int, ...]) -> int:
        inputs = self.load(given, always)
        wait_for_gpu()
        start = perf_counter_ns()
        output = map_leaves(tensors.read, self.call(inputs))
        forward = perf_counter_ns() - start
        if self._pass == "fwd":
            return forward
        seeds = random_seeder(0)(output)
        backward = gradients.differentiate(output, inputs, seeds).elapsed_ns
        return backward + (0 if self._pass == "bwd" else forward)

    def probe_backward(self, given: Any, shares_graph: bool) -> Message:
        inputs = self.load(given)
        output = self.call(inputs)
        seeds, copy = self._shelf.keep(random_seeder(0)(output)), self._shelf.copy
        first = gradients.differentiate(output, inputs, seeds, shares_graph, copy)
        drift = 0.0
        if shares_graph:
            second = gradients.differentiate(output, inputs, seeds)
            pairs = zip(*(tensors_in([g.of_inputs, g.of_parameters]) for g in (second, first)))
            drift = max((share_apart(*pair) for pair in pairs), default=0.0)
        # A loss makes new gradients for each timed call.
        spoils_seeds = self._timed.loss is None and first.has_spoiled_seeds
        return {"type": "spoils", "seeds": spoils_seeds, "drift": min(drift, 1.0)}
