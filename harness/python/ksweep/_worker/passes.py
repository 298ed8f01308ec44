"""The timed work of each pass and phase."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat
from time import perf_counter_ns
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.protocol import Message
from ksweep._worker.tensors import (
    Tensor,
    is_inexact,
    is_plain,
    map_tensors,
    normal_like,
    strided_copy,
    tensors_in,
    wait_for_gpu,
)
from ksweep._worker.timer import Action, Loop
from ksweep._worker.values import tied


@dataclass
class TimedWork:
    loop: Loop
    #: Untimed. If there is one, it comes before each single call of the loop.
    before_call: Action | None = None
    #: The time of the passes that had to run before the first timed call.
    rehearsal_ns: int = 0
    #: A statement has none.
    operands: Operands | None = None


def as_arguments(value: Any) -> tuple[Any, ...]:
    return tuple(value) if type(value) in (tuple, list) else (value,)


def inputs_of(workload: Workload) -> tuple[Any, ...]:
    inputs = workload.inputs
    return as_arguments(inputs() if callable(inputs) else inputs)


def steps_of(workload: Workload) -> list[Callable[..., Any]]:
    steps: Iterable[Any] = [workload.run] if workload.phases is None else workload.phases.values()
    return list(steps)


def call(steps: list[Callable[..., Any]], inputs: tuple[Any, ...], in_place: bool) -> Any:
    """Feeds each step what the last returned. In place, returning nothing gives the inputs."""
    arguments = map_tensors(strided_copy, inputs) if in_place else inputs
    output: Any = arguments
    for step in steps:
        wait_for_gpu()
        output = step(*arguments)
        wait_for_gpu()
        output = tensors_in(arguments) if output is None and in_place else output
        arguments = output if type(output) is tuple else () if output is None else (output,)
    return output


def require_gradients(inputs: Any) -> None:
    for tensor in tensors_in(inputs):
        if is_inexact(tensor):
            tensor.requires_grad_(True)


def without_graphs(inputs: Any) -> Any:
    """So that a backward pass ends at the inputs, and none has a gradient through another."""
    if all(tensor.is_leaf for tensor in tensors_in(inputs)):
        return inputs  # In the scenario's own containers.
    return tied(map_tensors(lambda t: t if t.is_leaf else t.detach(), inputs), inputs)


def roots_of(output: Any) -> list[Tensor]:
    roots = [tensor for tensor in tensors_in(output) if tensor.requires_grad]
    if not roots:
        raise Skip("no output has a gradient by the inputs")
    return roots


def parameters_of(roots: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    """All else that `.backward()` would reach, such as a module's weights."""
    found, seen = [], set()
    pending = [root.grad_fn for root in roots]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            found += [node.variable] if hasattr(node, "variable") else []
    return [leaf for leaf in found if not any(leaf is tensor for tensor in inputs)]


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

    def __init__(self, workload: Workload, case: Message, grad: Callable[..., Any]) -> None:
        phase, pass_ = case.get("phase"), case.get("pass", "fwd")
        index = 0 if workload.phases is None else list(workload.phases).index(str(phase))
        steps = steps_of(workload)
        self.workload, self.earlier, self.run = workload, steps[:index], steps[index]
        self.differentiates, self.backward_alone = pass_ != "fwd", pass_ == "bwd"
        self.parameters: list[Tensor] = []
        self.seeds: list[Tensor] | None = None
        self.copied_bytes = 0  # As protocol::Timings has it, for the latest call.
        self.grad = _fitting(grad) if callable(workload.inputs) else grad
        self.arguments: tuple[Any, ...] = ()
        self.roots: list[Tensor] = []  # Where a backward pass that is timed alone starts.
        self.leaves: list[Tensor] = []  # Where backward ends.

    def publish(self) -> None:
        """Gives the loops the tensors as they now are. Those in Python need nothing for that."""

    def drop(self) -> None:
        self.arguments, self.roots, self.leaves = (), [], []

    def renew(self) -> None:
        self.drop()  # First, so that two sets never live at once.
        workload = self.workload
        if workload.reset is not None:
            workload.reset()
        inputs = without_graphs(inputs_of(workload)) if self.differentiates else inputs_of(workload)
        if self.earlier:
            output = call(self.earlier, inputs, workload.in_place)
            inputs = output if type(output) is tuple else () if output is None else (output,)
        if self.differentiates:
            require_gradients(inputs)
            self.leaves = [t for t in tensors_in(inputs) if t.requires_grad] + self.parameters
        self.arguments = self._copies(inputs) if workload.in_place else inputs
        self.publish()

    def _copies(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        copies: tuple[Any, ...] = map_tensors(strided_copy, inputs)
        fresh = self.earlier or callable(self.workload.inputs)
        self.copied_bytes = sum(
            copy.untyped_storage().nbytes()
            for copy in tensors_in(copies)
            # A fresh original is freed at once, unless it is to get a gradient.
            if is_plain(copy) and (not fresh or (self.differentiates and is_inexact(copy)))
        )
        return copies

    def held(self) -> list[Tensor]:
        return tensors_in([self.arguments, self.parameters, self.seeds])

    def forward(self) -> list[Tensor]:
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

    def set_up(self) -> None:
        """Makes anew all that a call finds ready."""
        self.renew()
        if self.backward_alone:
            self.roots = self.forward()
            self.publish()

    def before_each_call(self) -> Action:
        return self.set_up

    def forward_loop(self) -> Loop:
        return self._time_forward

    def backward_loop(self, retains_graph: bool) -> Loop:
        return partial(self._time_backward, retains_graph)

    def loop_of_both(self) -> Loop:
        return self._time_both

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


def make_timed_work(operands: Operands, gradient_seed: int) -> TimedWork:
    workload = operands.workload
    per_call = workload.reset is not None or callable(workload.inputs) or workload.in_place
    work = TimedWork(operands.forward_loop(), operands=operands)
    if operands.differentiates or not per_call:
        operands.renew()
    if operands.differentiates:
        start = perf_counter_ns()
        _rehearse_forward(operands, gradient_seed)
        if operands.backward_alone:
            per_call = per_call or not operands.can_retain_graph()
            work.loop = operands.backward_loop(retains_graph=not per_call)
        else:
            operands.roots, work.loop = [], operands.loop_of_both()
        operands.publish()
        wait_for_gpu()
        work.rehearsal_ns = perf_counter_ns() - start
    work.before_call = operands.before_each_call() if per_call else None
    return work


def _rehearse_forward(operands: Operands, gradient_seed: int) -> None:
    """One forward pass shows which weights backward reaches, and which gradients it needs."""
    operands.roots = operands.forward()
    operands.parameters = parameters_of(operands.roots, operands.leaves)
    operands.leaves += operands.parameters
    if operands.workload.loss is None:
        operands.seeds = random_gradients(operands.roots, gradient_seed)
