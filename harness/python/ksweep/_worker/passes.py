"""The parts of a workload's forward and backward passes, for timed and untimed calls alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.drawing import normal_like
from ksweep._worker.marks import leaves_behind
from ksweep._worker.structures import leaves, map_tensors, returned_tensors, tensors_in
from ksweep._worker.tensors import Tensor, strided_copy, wait_for_gpu
from ksweep._worker.values import tied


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
