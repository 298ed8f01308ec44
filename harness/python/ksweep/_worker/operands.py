"""The tensors that timed calls work on, and the Python loops that make those calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice, repeat
from typing import Any, NamedTuple

import torch

from ksweep._scenario import Workload
from ksweep._worker.marks import Marks
from ksweep._worker.passes import (
    arguments_from,
    call,
    inputs_of,
    propagate,
    random_gradients,
    roots_of,
    steps_of,
    without_graphs,
)
from ksweep._worker.protocol import Message
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import Tensor, is_plain
from ksweep._worker.timer import Action, Loop
from ksweep._worker.values import copy_of


class Turn(NamedTuple):
    """One set of the tensors that Operands has."""

    arguments: tuple[Any, ...]
    roots: list[Tensor]
    leaves: list[Tensor]
    seeds: list[Tensor] | None


def _fitting(grad: Callable[..., Any]) -> Callable[..., Any]:
    """An output's shape may change with the values. Making a new gradient would be timed."""

    def fitted(roots: Any, leaves: Any, seeds: Any, **options: bool) -> Any:
        for i, root in enumerate(roots if seeds else ()):
            if seeds[i].shape != root.shape:
                seeds = [*seeds[:i], seeds[i].new_ones(()).expand(root.shape), *seeds[i + 1 :]]
        return grad(roots, leaves, seeds, **options)

    return fitted


class Operands:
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
