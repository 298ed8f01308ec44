"""A reference that is ready to be called, on whole inputs or on slices of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any, Protocol

from ksweep._scenario import Workload
from ksweep._worker import gradients, passes, tensors
from ksweep._worker.kept import views_of
from ksweep._worker.marks import Marks
from ksweep._worker.protocol import Message
from ksweep._worker.reference_inputs import copy_for_reference, in_precision
from ksweep._worker.slices import Parts, SliceSeeder
from ksweep._worker.structures import leaves, map_leaves, map_tensors, named_inputs, tensors_in
from ksweep._worker.switches import autocasting, generator_states
from ksweep._worker.tensors import Tensor, is_inexact, is_plain


class Side(Protocol):
    """What all the calls of one case's reference have in common. See ReferenceSide."""

    marks: Marks
    device_type: str
    differentiates: bool
    has_effects: bool
    echoed: list[int] | None


def with_tensors(tree: Any, given: Any, replace: Callable[[int, Tensor], Tensor]) -> Any:
    """Replaces each tensor, given its place. One that `given` has twice is replaced once."""
    places, made = enumerate(tensors_in(given)), {}

    def choose(tensor: Tensor) -> Tensor:
        place, original = next(places)
        if id(original) not in made:
            made[id(original)] = replace(place, tensor)
        return made[id(original)]

    return map_tensors(choose, tree)


def _writable(inputs: Any) -> Any:
    """Work in place needs a tensor of its own for each input. Most of these copies already are."""
    seen: set[int] = set()

    def own(tensor: Tensor) -> Tensor:
        is_shared = id(tensor) in seen or (is_plain(tensor) and 0 in tensor.stride())
        seen.add(id(tensor))
        return tensors.strided_copy(tensor) if is_shared or tensor.requires_grad else tensor

    return tuple(map_tensors(own, inputs))


class ReferenceCall:
    """A reference as a request asks for it, with its copies of the inputs that are not cut."""

    def __init__(
        self,
        side: Side,
        source: Workload,
        given: Any,
        request: Message,
        cut: Sequence[int],
    ) -> None:
        assert source.reference is not None
        self._side, self._in_place = side, source.in_place
        self._given, self._request = given, request
        self.inputs = with_tensors(
            given, given, lambda p, t: t.detach() if p in cut else self._copy(t, p)
        )
        self.reference = in_precision(source.reference, given, request["precision"])
        self._step = autocasting(self.reference, request["autocast"], side.device_type)
        self._salts = itertools.count(1)
        # These are of the latest call.
        self.draws, self.elapsed_ns = False, 0
        self.views: dict[str, str] = {}
        self.structure: Any = None  # That of a slice's output.
        self.parameters: dict[int, Tensor] = {}  # Any that a slice's backward has reached, by id.

    def _copy(self, tensor: Tensor, place: int, salt: int = 0) -> Tensor:
        side = self._side
        is_differentiated = side.differentiates and place not in side.marks.constants()
        return copy_for_reference(tensor, place, self._request, is_differentiated, salt)

    def forward(self, inputs: Any) -> tuple[Any, tuple[Any, ...]]:
        """The output, and the arguments as the call has left them."""
        side = self._side
        if side.differentiates:
            side.marks.flag(inputs)
        arguments = _writable(inputs) if self._in_place else inputs
        states, start = generator_states() if side.has_effects else None, perf_counter_ns()
        output = passes.call([self._step], arguments, self._in_place)
        self.elapsed_ns = perf_counter_ns() - start
        if side.echoed is not None:
            output = _echoing(output, arguments, side.echoed)
        if side.has_effects:
            self.draws = states != generator_states()
            self.views = views_of(output, named_inputs(arguments, self._given))
        return output, arguments

    def call_slice(self, slices: dict[int, Tensor], seeder: SliceSeeder) -> tuple[Parts, int]:
        """A SliceCall. It raises if the answer is of a kind that slices cannot give."""
        salt = next(self._salts)

        def choose(place: int, whole: Tensor) -> Tensor:
            return self._copy(slices[place], place, salt) if place in slices else whole

        inputs = with_tensors(self.inputs, self._given, choose)
        output, arguments = self.forward(inputs)
        outputs = leaves(output, into_objects=False)
        if self.draws or not all(map(is_plain, outputs)):
            raise ValueError("it is random, or returns more than plain tensors")
        self.structure = map_leaves(lambda _: 0, output)
        parts: Parts = {("output", place): tensor for place, tensor in enumerate(outputs)}
        inexact = {key: tensor for key, tensor in parts.items() if is_inexact(tensor)}
        if self._side.has_effects:
            parts |= {("after", place): t for place, t in enumerate(tensors_in(arguments))}
        if self._side.differentiates and (seeds := seeder(inexact)):
            found = gradients.differentiate(output, inputs, seeds, of_reference=True)
            parts |= {("gradient", p): g for p, g in enumerate(found.of_inputs) if g is not None}
            for parameter, gradient in zip(found.parameters, found.of_parameters):
                self.parameters[id(parameter)] = parameter
                parts["parameter", id(parameter)] = gradient
            self.elapsed_ns += found.elapsed_ns
        return {key: tensor.detach() for key, tensor in parts.items()}, self.elapsed_ns


def _echoing(output: Any, arguments: tuple[Any, ...], echoed: list[int]) -> Any:
    """Work in place may return what it wrote, or nothing. The two sides need not agree."""
    own, given = passes.echoed_places(output, arguments), tensors_in(arguments)
    # With `in_place`, returning nothing stands for all the inputs.
    nothing: list[list[int]] = [[], list(range(len(given)))]
    differs = own is not None and own != echoed and (own in nothing or echoed in nothing)
    return [given[place] for place in echoed] if differs else output
