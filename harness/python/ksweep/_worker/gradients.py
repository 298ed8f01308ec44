"""The gradients of an answer, and the pairing of two answers' parameters."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any

import torch

from ksweep._worker import passes
from ksweep._worker.parking import dense_strides, home_of, strides_of
from ksweep._worker.pieces import pieces
from ksweep._worker.shelf import copy_at_home
from ksweep._worker.structures import map_tensors, returned_tensors, tensors_in
from ksweep._worker.tensors import Tensor, dense, holds, is_inexact, is_plain, wait_for_gpu, widest
from ksweep._worker.values import copy_of


@dataclass
class Gradients:
    of_outputs: list[Tensor] = field(default_factory=list)  # For the floating-point ones.
    of_inputs: list[Tensor | None] = field(default_factory=list)
    of_parameters: list[Tensor] = field(default_factory=list)
    parameters: list[Tensor] = field(default_factory=list)
    has_spoiled_seeds: bool = False  # Backward wrote to its copies of `of_outputs`.
    elapsed_ns: int = 0

    def by_input(self) -> dict[str, Tensor]:
        found = enumerate(self.of_inputs)
        return {f"the gradient of input {i}": one for i, one in found if one is not None}

    def by_parameter(self) -> dict[str, Tensor]:
        return {f"the gradient of parameter {i}": one for i, one in enumerate(self.of_parameters)}


def inexact_of(output: Any) -> list[Tensor]:
    return [tensor for tensor in returned_tensors(output) if is_inexact(tensor)]


def gather(
    seeds: list[Tensor], inputs: list[Tensor], leaves: list[Tensor], found: list[Tensor | None]
) -> Gradients:
    """A leaf that backward did not reach has zeros."""
    by_leaf = {
        id(leaf): torch.zeros_like(leaf) if gradient is None else gradient.detach()
        for leaf, gradient in zip(leaves, found)
    }
    parameters = [leaf for leaf in leaves if not any(leaf is tensor for tensor in inputs)]
    of_parameters = [by_leaf[id(parameter)] for parameter in parameters]
    return Gradients(seeds, [by_leaf.get(id(t)) for t in inputs], of_parameters, parameters)


def _copy_for(output: Tensor, seed: Tensor, contiguous: bool) -> Tensor:
    if not is_plain(seed):
        return copy_of(seed.to(output.dtype))
    if home_of(seed) is None and seed.dtype == output.dtype and not contiguous:
        return copy_of(seed)
    return copy_at_home(
        seed, output.dtype, dense_strides(seed.shape) if contiguous else strides_of(seed)
    )


def differentiate(
    output: Any,
    inputs: Any,
    seeds: list[Tensor],
    retain: bool = False,
    copy: Callable[[Any], Any] = lambda found: found,
    watching: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
    of_reference: bool = False,
) -> Gradients:
    """Backward gets copies of the seeds. `copy` keeps the gradients from later calls."""
    roots, tensors = passes.roots_of(output), tensors_in(inputs)
    leaves = [t for t in tensors if t.requires_grad] + passes.parameters_of(roots, tensors)
    used = [(o, seed) for o, seed in zip(inexact_of(output), seeds) if o.requires_grad]
    with watching():
        given = [_copy_for(*pair, contiguous=of_reference) for pair in used]
        wait_for_gpu()
        start = perf_counter_ns()
        found = passes.propagate(roots, leaves, given, retain) if leaves else ()
        wait_for_gpu()
        elapsed = perf_counter_ns() - start
    spoiled = not of_reference and not all(holds(own, seed) for own, (_, seed) in zip(given, used))
    del given
    gradients = gather(seeds, tensors, leaves, copy(list(found)))
    gradients.has_spoiled_seeds, gradients.elapsed_ns = spoiled, elapsed
    return gradients


def from_loss(loss: Callable[[Any], Any], output: Any, contiguous: bool) -> list[Tensor]:
    """The gradients that a loss gives to an output's tensors, as laid out or as contiguous."""
    cut = map_tensors(lambda t: t.detach().requires_grad_(t.requires_grad), output)
    roots, tensors = passes.roots_of(loss(cut)), inexact_of(cut)
    ones = [torch.ones_like(root) for root in roots]
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    by_leaf = dict(zip(map(id, leaves), passes.propagate(roots, leaves, ones, retain=False)))
    seeds = [t.new_zeros(t.shape) if (s := by_leaf.get(id(t))) is None else s for t in tensors]
    return [seed.contiguous() for seed in seeds] if contiguous else seeds


def _distance(first: Tensor, second: Tensor) -> float:
    both = pieces(dense(first), dense(second))
    distance = math.hypot(
        *((one.to(widest(one)) - other).norm().item() for _, (one, other) in both)
    )
    return math.inf if math.isnan(distance) else float(distance)


def pair_parameters(theirs: Gradients, ours: Gradients) -> list[str]:
    """Puts `theirs` in the order of ours, and returns the names of those that have no partner.

    Of parameters with equal values, such as new biases, that with the nearest gradient is taken.
    """
    free = list(zip(theirs.parameters, theirs.of_parameters))
    theirs.of_parameters, unpaired = [], []
    for parameter, (name, gradient) in zip(ours.parameters, ours.by_parameter().items()):
        equal = [i for i, (other, _) in enumerate(free) if holds(parameter, other)]
        if equal:
            distances = [_distance(free[i][1], gradient) if len(equal) > 1 else 0 for i in equal]
            nearest = equal[distances.index(min(distances))]
            theirs.of_parameters.append(free.pop(nearest)[1])
        else:
            theirs.of_parameters.append(torch.zeros_like(gradient))
            unpaired.append(name)
    return unpaired
