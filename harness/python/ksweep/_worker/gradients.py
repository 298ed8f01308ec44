"""The gradients of an answer, and the pairing of two answers' parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import torch

from ksweep._worker import passes
from ksweep._worker.tensors import Tensor, dense, is_inexact, wait_for_gpu, widest


@dataclass
class Gradients:
    of_outputs: list[Tensor] = field(default_factory=list)  # For the floating-point ones.
    of_inputs: list[Tensor | None] = field(default_factory=list)
    of_parameters: list[Tensor] = field(default_factory=list)
    parameters: list[Tensor] = field(default_factory=list)


def inexact_of(outputs: list[Tensor]) -> list[Tensor]:
    return [output for output in outputs if is_inexact(output)]


def gather(
    seeds: list[Tensor], inputs: list[Tensor], leaves: list[Tensor], found: list[Tensor | None]
) -> Gradients:
    """A leaf that backward did not reach has zeros."""
    by_leaf = {
        id(leaf): torch.zeros_like(leaf) if gradient is None else gradient.detach().clone()
        for leaf, gradient in zip(leaves, found)
    }
    parameters = [leaf for leaf in leaves if not any(leaf is tensor for tensor in inputs)]
    of_parameters = [by_leaf[id(parameter)] for parameter in parameters]
    return Gradients(seeds, [by_leaf.get(id(t)) for t in inputs], of_parameters, parameters)


def differentiate(
    outputs: list[Tensor], inputs: list[Tensor], seeds: list[Tensor], retain: bool = False
) -> Gradients:
    roots = passes.roots_of(outputs)
    leaves = [t for t in inputs if t.requires_grad] + passes.parameters_of(roots, inputs)
    given = [
        s.to(o.dtype, copy=True) for o, s in zip(inexact_of(outputs), seeds) if o.requires_grad
    ]
    wait_for_gpu()
    found = passes.propagate(roots, leaves, given, retain) if leaves else ()
    wait_for_gpu()
    return gather(seeds, inputs, leaves, list(found))


def _distance(first: Tensor, second: Tensor) -> float:
    distance = (dense(first).to(widest(first)) - dense(second)).norm().item()
    return math.inf if math.isnan(distance) else float(distance)


def pair_parameters(theirs: Gradients, ours: Gradients) -> list[int]:
    """Puts `theirs` in the order of ours, and returns the places that have no partner.

    Of parameters with equal values, such as new biases, that with the nearest gradient is taken.
    """
    free = list(zip(theirs.parameters, theirs.of_parameters))
    theirs.of_parameters, unpaired = [], []
    for place, (parameter, gradient) in enumerate(zip(ours.parameters, ours.of_parameters)):
        equal = [
            i
            for i, (other, _) in enumerate(free)
            if other.shape == parameter.shape and torch.equal(other.to(parameter), parameter)
        ]
        if equal:
            nearest = min(equal, key=lambda i: _distance(free[i][1], gradient))
            theirs.of_parameters.append(free.pop(nearest)[1])
        else:
            theirs.of_parameters.append(torch.zeros_like(gradient))
            unpaired.append(place)
    return unpaired
