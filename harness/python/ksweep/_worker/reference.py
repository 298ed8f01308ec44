"""Judges a workload's answers by its reference. It follows harness/worker/reference.cpp."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker.comparison import Findings, compare, distances, relative_tolerance
from ksweep._worker.passes import call, require_gradients, roots_of
from ksweep._worker.switches import seed_everything, tf32_is_on
from ksweep._worker.tensors import (
    Tensor,
    dense,
    is_inexact,
    leaves,
    map_tensors,
    tensors_in,
    wait_for_gpu,
    widened_copy,
)


@dataclass
class Submission:
    """One call of a workload."""

    inputs: tuple[Any, ...]  # As they were before it.
    outputs: list[Any]
    seeds: list[Tensor | None]  # The outputs' gradients; empty in a forward pass.
    gradients: list[Tensor | None]

    @property
    def answers(self) -> list[Any]:
        return self.outputs + self.gradients


def answers_in(output: Any) -> list[Any]:
    """Numbers and arrays become tensors. Anything else will be compared with ==."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, float):
            return torch.tensor(leaf, dtype=torch.float64)
        numeric = isinstance(leaf, (int, complex)) or hasattr(leaf, "__array_interface__")
        return torch.tensor(leaf) if numeric else leaf

    return [convert(leaf) for leaf in leaves(output)]


def input_gradients(outputs: list[Any], inputs: Any, seeds: list[Any]) -> list[Tensor | None]:
    """None for an input that takes no gradient, and zero for one that is unused."""
    roots = roots_of(outputs)
    given = [s.to(o.dtype) for o, s in zip(outputs, seeds) if any(o is root for root in roots)]
    wanting = [tensor for tensor in tensors_in(inputs) if tensor.requires_grad]
    wait_for_gpu()
    found = iter(torch.autograd.grad(roots, wanting, given, allow_unused=True) if wanting else ())
    wait_for_gpu()

    def gradient(tensor: Tensor) -> Tensor:
        result = next(found)
        return torch.zeros_like(tensor) if result is None else result

    return [gradient(t) if t.requires_grad else None for t in tensors_in(inputs)]


def _alike(ours: Any, theirs: Any) -> bool:
    if not (isinstance(ours, torch.Tensor) and isinstance(theirs, torch.Tensor)):
        return isinstance(ours, torch.Tensor) == isinstance(theirs, torch.Tensor)
    return bool(ours.shape == theirs.shape) and is_inexact(ours) == is_inexact(theirs)


def _is_needlessly_coarse(answer: Tensor, expected: Tensor, inputs: list[Tensor]) -> bool:
    """An answer must not earn a wider tolerance by being rounded further than was asked."""
    own, given, wanted = (relative_tolerance(t, 1, False) for t in ([answer], inputs, [expected]))
    return given > 0 and own > max(given, wanted)


class Judge:
    def __init__(self, submission: Submission, workload: Workload) -> None:
        self.submission, self.workload = submission, workload
        self.inputs = tensors_in(submission.inputs)
        sizes = [tensor.numel() for tensor in self.inputs + tensors_in(submission.outputs)]
        self.largest = max([1, *sizes])
        self.widens = True

    def consult(self, workload: Workload, factors: list[Any] | None = None) -> list[Any]:
        """The reference's outputs, then its gradients if the outputs are like the submission's."""
        try:
            return self._consult(workload, factors)
        except RuntimeError as error:
            # A reference that holds float32 weights of its own cannot take float64.
            if not self.widens or not any(word in str(error) for word in ("type", "Double")):
                raise
            self.widens = False
            return self._consult(workload, factors)

    def _consult(self, workload: Workload, factors: list[Any] | None) -> list[Any]:
        submission, scales = self.submission, iter(factors or ())

        def copy(tensor: Tensor) -> Tensor:
            result = widened_copy(tensor) if self.widens else tensor.detach().clone()
            factor = next(scales, None)
            return result if factor is None else result.mul_(factor)

        inputs = map_tensors(copy, submission.inputs)
        if submission.seeds:
            require_gradients(inputs)
        assert workload.reference is not None
        outputs = answers_in(call([workload.reference], inputs, workload.in_place))
        alike = len(outputs) == len(submission.outputs) and all(
            map(_alike, outputs, submission.outputs)
        )
        if not submission.seeds or not alike:
            return outputs
        return outputs + input_gradients(outputs, inputs, submission.seeds)

    def share(self, answer: Tensor) -> float:
        """Guesses the longest sum from the sizes, where the scenario gives no tolerance."""
        if self.workload.tolerance is not None:
            return self.workload.tolerance
        terms = max(self.largest / max(answer.numel(), 1), math.sqrt(self.largest))
        tf32 = answer.is_cuda and tf32_is_on()
        limiting = [answer, *self.inputs] if is_inexact(answer) else []
        return relative_tolerance(limiting, math.sqrt(terms), tf32)

    def compare_all(
        self, actual: list[Any], expected: list[Any], slack: dict[int, Tensor]
    ) -> Findings:
        findings, count = Findings(), len(self.submission.outputs)
        if len(expected) not in (len(actual), count):
            detail = f"the workload returns {count} values, and its reference {len(expected)}"
            return Findings(True, True, detail, math.inf)
        for i, (ours, theirs) in enumerate(zip(actual, expected)):
            what = f"output {i}" if i < count else f"the gradient of input {i - count}"
            if isinstance(ours, torch.Tensor) and isinstance(theirs, torch.Tensor):
                share = self.share(self.submission.answers[i])
                found = compare(ours, theirs, share, slack.get(i))
                open_to_doubt = not found.detail and self.workload.tolerance is None
                if open_to_doubt and _is_needlessly_coarse(ours, theirs, self.inputs):
                    found.detail = "has a coarser dtype than its inputs; state a tolerance"
                findings.add(what, found)
            elif ours is not None:
                same = _alike(ours, theirs) and bool(ours == theirs)
                detail = "" if same else f"is {ours!r:.60}, expected {theirs!r:.60}"
                findings.add(what, Findings(True, not same, detail))
        return findings

    def judge(self) -> Findings:
        return self.compare_all(self.submission.answers, self.consult(self.workload), {})

    def hear_appeal(self, prepare: Callable[[], Workload], generator: Any) -> Findings:
        """Allows for a reference that is random, or that amplifies the rounding of its inputs."""
        answers, expected = self.submission.answers, self.consult(self.workload)
        findings = self.compare_all(answers, expected, {})
        if not findings.differs or len(expected) != len(answers):
            return findings
        again = prepare()
        seed_everything(generator.initial_seed() + 1)
        repeated = self.consult(again)
        if len(repeated) != len(expected) or self.compare_all(repeated, expected, {}).differs:
            return Findings(True, False, "the reference is random")
        if self.workload.tolerance is not None:
            return findings
        return self.compare_all(answers, expected, self.sensitivity(expected, generator))

    def sensitivity(self, expected: list[Any], generator: Any) -> dict[int, Tensor]:
        """How far each answer moves when the inputs move by a quarter of the tolerance."""
        inexact = [t for t in tensors_in(self.submission.outputs) + self.inputs if is_inexact(t)]
        step = self.share(inexact[0]) / 4 if inexact else 0.0

        def direction(tensor: Tensor) -> Tensor | None:
            if not is_inexact(tensor) or tensor.layout != torch.strided:
                return None
            signs = torch.randn(tensor.shape, device=generator.device, generator=generator).sign()
            return signs.to(tensor.device, torch.float64) * step

        slack: dict[int, Tensor] = {}
        for _ in range(2):
            moves = [direction(tensor) for tensor in self.inputs]
            for sign in (1, -1):  # So that an input near a kink, as of relu, is sure to cross it.
                moved = self.consult(
                    self.workload, [m if m is None else 1 + sign * m for m in moves]
                )
                for i, (after, before) in enumerate(zip(moved, expected)):
                    if isinstance(before, torch.Tensor) and _alike(after, before):
                        change = distances(
                            dense(after.detach()), dense(before.detach())
                        ).nan_to_num_(0, 0)
                        slack[i] = torch.maximum(slack.get(i, change), change)
        return slack
