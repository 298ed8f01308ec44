"""Chooses what the timer calls for a case's pass, and what must be done before each call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any

from ksweep._worker.kv_caches import caches_in
from ksweep._worker.operands import Operands
from ksweep._worker.passes import parameters_of, random_gradients
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import wait_for_gpu
from ksweep._worker.timer import Action, Loop


@dataclass
class TimedWork:
    loop: Loop
    #: Untimed. If there is one, it comes before each single call of the loop.
    before_call: Action | None = None
    #: The time of the passes that had to run before the first timed call.
    rehearsal_ns: int = 0
    #: A statement has none.
    operands: Operands | None = None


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
