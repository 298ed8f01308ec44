"""The timed work of each pass and phase."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import count, cycle, islice, repeat
from time import perf_counter_ns
from typing import Any, NamedTuple

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.drawing import normal_like
from ksweep._worker.kv_caches import caches_in
from ksweep._worker.marks import Marks, leaves_behind
from ksweep._worker.protocol import Message
from ksweep._worker.structures import leaves, map_tensors, returned_tensors, tensors_in
from ksweep._worker.tensors import Tensor, is_plain, strided_copy, wait_for_gpu
from ksweep._worker.timer import Action, Loop
from ksweep._worker.values import copy_of, tied


@dataclass
class TimedWork:
    loop: Loop
    #: Untimed. If there is one, it comes before each single call of the loop.
    before_call: Action | None = None
    #: The time of the passes that had to run before the first timed call.
    rehearsal_ns: int = 0
    #: A statement has none.
    operands: Operands | None = None


class Turn(NamedTuple):
    """One set of the tensors that Operands has."""

    arguments: tuple[Any, ...]
    roots: list[Tensor]
    leaves: list[Tensor]
    seeds: list[Tensor] | None


def as_arguments(value: Any) -> tuple[Any, ...]:
    return tuple(value) if type(value) in (tuple, list) else (value,)


def inputs_of(workload: Workload) -> tuple[Any, ...]:
    inputs = workload.inputs
    return as_arguments(inputs() if callable(inputs) else inputs)


def steps_of(workload: Workload) -> list[Callable[..., Any]]:
    steps: Iterable[Any] = [workload.run] if workload.phases is None else workload.phases.values()
    return list(steps)


def arguments_from(inputs: tuple[Any, ...], in_place: bool) -> tuple[Any, ...]:
    return tuple(map_tensors(strided_copy, inputs)) if in_place else inputs


def call(steps: list[Callable[..., Any]], arguments: tuple[Any, ...], in_place: bool) -> Any:
    """Feeds each step what the last returned. In place, returning nothing gives the inputs."""
    output: Any = arguments
    for step in steps:
        wait_for_gpu()
        output = step(*arguments)
        wait_for_gpu()
        output = tensors_in(arguments) if output is None and in_place else output
        arguments = output if type(output) is tuple else () if output is None else (output,)
    return output


def echoed_places(output: Any, arguments: tuple[Any, ...]) -> list[int] | None:
    """If an output is only some of the tensors that the call was given, their places."""
    places = {id(tensor): place for place, tensor in enumerate(tensors_in(arguments))}
    found = [places.get(id(leaf), -1) for leaf in leaves(output, into_objects=False)]
    return None if -1 in found else found


def without_graphs(inputs: Any) -> Any:
    """So that a backward pass ends at the inputs, and none has a gradient through another."""
    if all(tensor.is_leaf for tensor in tensors_in(inputs)):
        return inputs  # In the scenario's own containers.
    return tied(map_tensors(lambda t: t if t.is_leaf else t.detach(), inputs), inputs)


def roots_of(output: Any) -> list[Tensor]:
    roots = [tensor for tensor in returned_tensors(output) if tensor.requires_grad]
    if not roots:
        raise Skip("no output has a gradient, so there is no backward pass to time")
    return roots


def parameters_of(roots: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    """All else that `.backward()` would reach, such as a module's weights."""
    return [leaf for leaf in leaves_behind(roots) if not any(leaf is tensor for tensor in inputs)]


def propagate(roots: list[Tensor], leaves: list[Tensor], seeds: list[Tensor], retain: bool) -> Any:
    """torch.autograd.grad for untimed work, without the half second that its imports take."""
    engine = torch.autograd.graph._engine_run_backward
    return engine(
        tuple(roots), tuple(seeds), retain, False, tuple(leaves), True, accumulate_grad=False
    )


def random_gradients(outputs: list[Tensor], seed: int) -> list[Tensor]:
    def draw(output: Tensor, seed: int) -> Tensor:
        gradient = normal_like(output, output.dtype, seed)
        return gradient.sparse_mask(output.detach().coalesce()) if output.is_sparse else gradient

    return list(map(draw, outputs, count(seed)))


def _fitting(grad: Callable[..., Any]) -> Callable[..., Any]:
    """An output's shape may change with the values. Making a new gradient would be timed."""

    def fitted(roots: Any, leaves: Any, seeds: Any, **options: bool) -> Any:
        for i, root in enumerate(roots if seeds else ()):
            if seeds[i].shape != root.shape:
                seeds = [*seeds[:i], seeds[i].new_ones(()).expand(root.shape), *seeds[i + 1 :]]
        return grad(roots, leaves, seeds, **options)

    return fitted


class Operands:
    """The tensors that a timed call works on, and the loops that make such calls from Python."""

    def __init__(
        self, workload: Workload, request: Message, marks: Marks, grad: Callable[..., Any]
    ) -> None:
        case = request["case"]
        phase, pass_ = case.get("phase"), case.get("pass", "fwd")
        index = 0 if workload.phases is None else list(workload.phases).index(str(phase))
        steps = steps_of(workload)
        self.workload, self.earlier, self.run = workload, steps[:index], steps[index]
        self.differentiates, self.backward_alone = pass_ != "fwd", pass_ == "bwd"
        self.marks, self.retains_graph = marks, False
        self.differentiated_inputs: list[str] = []
        self.parameters: list[Tensor] = []
        self.seeds: list[Tensor] | None = None
        #: Where inputs are renewed, each call also gets copies of these as its seeds.
        self.first_seeds: list[Tensor] | None = None
        self.renews_seeds = request["renewal"] != "as_declared"
        self.copied_bytes = 0  # As protocol::Timings has it, for the latest call.
        self.grad = _fitting(grad) if callable(workload.inputs) else grad
        self.inputs: tuple[Any, ...] = ()  # Only where backward ends at them.
        self.arguments: tuple[Any, ...] = ()
        self.roots: list[Tensor] = []  # Where a backward pass that is timed alone starts.
        self.leaves: list[Tensor] = []  # Where backward ends.

    def publish(self) -> None:
        """Gives the loops the tensors as they now are. Those in Python need nothing for that."""

    def drop(self) -> None:
        self.inputs, self.arguments, self.roots, self.leaves = (), (), [], []

    def renew(self) -> None:
        self.drop()  # First, so that two sets never live at once.
        workload = self.workload
        if workload.reset is not None:
            workload.reset()
        inputs = inputs_of(workload)
        if self.differentiates:
            self.marks.read(inputs)
            inputs = without_graphs(inputs)
        if self.earlier:
            output = call(
                self.earlier, arguments_from(inputs, workload.in_place), workload.in_place
            )
            inputs = output if type(output) is tuple else () if output is None else (output,)
        if self.differentiates:
            self.marks.flag(inputs, are_intermediate=bool(self.earlier))
            self.inputs = inputs
            self.leaves = [t for t in tensors_in(inputs) if t.requires_grad] + self.parameters
        self.arguments = arguments_from(inputs, workload.in_place)
        copies = self._duplicates() if workload.in_place else []
        if self.renews_seeds and self.first_seeds is not None:
            self.seeds = None
            self.seeds = copy_of(self.first_seeds)
            copies += self.first_seeds
        self.copied_bytes = sum(t.untyped_storage().nbytes() for t in copies if is_plain(t))
        self.publish()

    def _duplicates(self) -> list[Tensor]:
        """The copies whose originals live on. A fresh one is freed, unless it gets a gradient."""
        fresh = self.earlier or callable(self.workload.inputs)
        return [
            copy
            for copy in tensors_in(self.arguments)
            if not fresh or (self.differentiates and copy.requires_grad)
        ]

    def held(self) -> list[Tensor]:
        return tensors_in([self.arguments, self.parameters, self.seeds, self.first_seeds])

    def call(self) -> Any:
        """One forward pass, from Python. In place, returning nothing gives the inputs."""
        output = self.run(*self.arguments)
        return self.arguments if output is None and self.workload.in_place else output

    def roots_from(self, output: Any) -> list[Tensor]:
        return roots_of(output if self.workload.loss is None else self.workload.loss(output))

    def forward(self) -> list[Tensor]:
        """`call` and `roots_from` in one, since this is inside the clock."""
        output, workload = self.run(*self.arguments), self.workload
        if output is None and workload.in_place:
            output = self.arguments
        if workload.loss is not None:
            output = workload.loss(output)
        return (
            [output]
            if isinstance(output, torch.Tensor) and output.requires_grad
            else roots_of(output)
        )

    def answer(self, gradient_seed: int) -> Any:
        """One untimed call's output, and any gradients."""
        self.renew()
        if not self.differentiates:
            return self.call()
        roots = self.forward()
        return roots, propagate(roots, self.leaves, random_gradients(roots, gradient_seed), False)

    def set_up(self) -> None:
        """Makes anew all that a call finds ready."""
        self.renew()
        if self.backward_alone:
            self.roots = self.forward()
            self.publish()

    def before_each_call(self) -> Action:
        return self.set_up

    def holding_loop(self) -> tuple[Loop, Callable[[], Any]]:
        """A forward loop that holds its output, and a function that then hands that over."""
        outputs: list[Any] = []

        def loop(calls: int) -> None:
            for _ in range(calls):
                outputs[:] = [self.call()]

        return loop, outputs.pop

    def forward_loop(self) -> Loop:
        return self._time_forward

    def backward_loop(self, retains_graph: bool) -> Loop:
        return partial(self._time_backward, retains_graph)

    def loop_of_both(self) -> Loop:
        return self._time_both

    def turn_on(self, arguments: tuple[Any, ...], seeds: list[Tensor] | None) -> Turn:
        """With copies of its arguments and its seeds."""
        if not self.differentiates:
            return Turn(arguments, [], [], None)
        roots = self.roots_from(self.run(*arguments)) if self.backward_alone else []
        leaves = [t for t in tensors_in(arguments) if t.requires_grad] + self.parameters
        return Turn(arguments, roots, leaves, seeds)

    def loop_over(self, turns: list[Turn]) -> Loop:
        """The timed loop, in which each call takes the next turn."""
        run, grad, endless = self.run, self.grad, cycle(turns)

        def forward(calls: int) -> None:
            for turn in islice(endless, calls):
                run(*turn[0])

        def backward(calls: int) -> None:
            for _, roots, ends, seeds in islice(endless, calls):
                grad(roots, ends, seeds, retain_graph=True, allow_unused=True)

        def both(calls: int) -> None:
            for self.arguments, _, ends, seeds in islice(endless, calls):
                grad(self.forward(), ends, seeds, allow_unused=True)
            self.arguments = turns[0].arguments

        return backward if self.backward_alone else both if self.differentiates else forward

    def can_retain_graph(self) -> bool:
        """A compiled graph may give its buffers away, and so need a forward for each backward."""
        try:
            self._time_backward(True, 1)
        except RuntimeError as error:
            if "donated buffer" not in str(error):
                raise
            return False
        return True

    def _time_forward(self, calls: int) -> None:
        run, arguments = self.run, self.arguments
        for _ in repeat(None, calls):
            run(*arguments)

    def _time_backward(self, retains_graph: bool, calls: int) -> None:
        roots, leaves, seeds, grad = self.roots, self.leaves, self.seeds, self.grad
        for _ in repeat(None, calls):
            grad(roots, leaves, seeds, retain_graph=retains_graph, allow_unused=True)

    def _time_both(self, calls: int) -> None:
        forward, leaves, seeds, grad = self.forward, self.leaves, self.seeds, self.grad
        for _ in repeat(None, calls):
            grad(forward(), leaves, seeds, allow_unused=True)


#: Makes the first forward and backward passes. Gives the output, and the time that they took.
Rehearsal = Callable[[Operands, int], tuple[Any, int]]


def make_timed_work(
    operands: Operands, gradient_seed: int, rehearse: Rehearsal | None
) -> TimedWork:
    workload = operands.workload
    per_call = workload.reset is not None or callable(workload.inputs) or workload.in_place
    work = TimedWork(operands.forward_loop(), operands=operands)
    if operands.differentiates or not per_call:
        operands.renew()
        per_call = per_call or bool(operands.earlier and caches_in(operands.arguments))
    if operands.differentiates:
        start = perf_counter_ns()
        output, rehearsal_ns = (
            rehearse(operands, gradient_seed) if rehearse else (operands.call(), None)
        )
        _learn_from(operands, output, gradient_seed)
        del output
        if operands.backward_alone:
            if rehearse:  # Its backward pass has freed the graph.
                operands.set_up()
            per_call = per_call or not operands.can_retain_graph()
            operands.retains_graph = not per_call
            work.loop = operands.backward_loop(operands.retains_graph)
        else:
            operands.roots, work.loop = [], operands.loop_of_both()
        operands.publish()
        wait_for_gpu()
        work.rehearsal_ns = rehearsal_ns or perf_counter_ns() - start
    work.before_call = operands.before_each_call() if per_call else None
    return work


def _learn_from(operands: Operands, output: Any, gradient_seed: int) -> None:
    """One forward pass shows which weights backward reaches, and which gradients it needs."""
    operands.roots = operands.roots_from(output)
    operands.parameters = parameters_of(operands.roots, operands.leaves)
    operands.leaves += operands.parameters
    inputs = enumerate(tensors_in(operands.inputs))
    operands.differentiated_inputs = [f"input {i}" for i, t in inputs if t.requires_grad]
    if operands.workload.loss is None:
        operands.seeds = operands.first_seeds = random_gradients(operands.roots, gradient_seed)
