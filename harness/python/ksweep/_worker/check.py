"""Calls the timed workload once more, and judges it by the same case prepared anew."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.comparison import Findings
from ksweep._worker.passes import (
    call,
    graph_leaves,
    inputs_of,
    random_gradient,
    require_gradients,
    steps_of,
)
from ksweep._worker.protocol import Message, real
from ksweep._worker.reference import Judge, Submission, answers_in, input_gradients
from ksweep._worker.tensors import is_inexact, map_tensors, tensors_in, wait_for_gpu


def verdict(findings: Findings, error: float = math.nan, note: str = "") -> Message:
    return {
        "type": "verdict",
        "checked": findings.differs or (findings.compared and not findings.detail),
        "passed": not findings.differs,
        "error": real(error),
        "detail": (findings.detail or note).encode(errors="replace").decode(),
        "metrics": {},
    }


def _restore(inputs: Any, originals: Any) -> bool:
    """Whether any input had changed."""
    changed = False
    for tensor, original in zip(tensors_in(inputs), tensors_in(originals)):
        if tensor.layout == torch.strided and not torch.equal(tensor, original):
            tensor.detach().copy_(original.detach())
            changed = changed or not original.isnan().any()
    return changed


def _own_check(workload: Workload, output: Any, inputs: tuple[Any, ...]) -> Findings:
    assert workload.check is not None
    try:
        result = workload.check(output, *inputs)
    except AssertionError as error:
        return Findings(True, True, " ".join(f"its check failed: {error}".split()))
    if result is None or result:
        return Findings(True)
    return Findings(True, True, "its check returned False")


def _submit(output: Any, inputs: Any, originals: Any, generator: Any | None) -> Submission:
    outputs = answers_in(output)
    if generator is None:
        return Submission(originals, outputs, [], [])
    seeds = [
        random_gradient(o, generator) if isinstance(o, torch.Tensor) and is_inexact(o) else None
        for o in outputs
    ]
    return Submission(originals, outputs, seeds, input_gradients(outputs, inputs, seeds))


class Hearing:
    """An appeal judges the very same answers, so a kernel that errs at times gets no second try."""

    def __init__(
        self, timed: Workload, prepare: Callable[[], Workload], differentiates: bool, generator: Any
    ) -> None:
        self.timed, self.prepare, self.generator = timed, prepare, generator
        self.findings, self.note = Findings(), ""
        self.judge: Judge | None = None
        self.output: Any = None
        judged = timed.reference is not None or timed.check is not None
        self.pristine = prepare() if judged else timed
        if judged or timed.error is not None or callable(timed.metrics):
            try:
                self._examine(differentiates)
            except Skip as skip:
                self.findings = Findings(detail=str(skip))

    def _examine(self, differentiates: bool) -> None:
        timed, pristine = self.timed, self.pristine
        if timed.reset is not None:
            timed.reset()
        inputs = inputs_of(timed)
        wait_for_gpu()
        if callable(timed.inputs):
            originals = map_tensors(lambda tensor: tensor.detach().clone(), inputs)
        else:
            originals = inputs_of(pristine)
            if _restore(inputs, originals) and timed.reset is None:
                self.note = "each call saw what the last wrote to its inputs; set in_place"
        if differentiates:
            require_gradients(inputs)
        self.output = call(steps_of(timed), inputs, timed.in_place)
        if pristine.check is not None:
            self.findings = _own_check(pristine, self.output, originals)
        elif pristine.reference is not None:
            generator = self.generator if differentiates else None
            submission = _submit(self.output, inputs, originals, generator)
            self.judge = Judge(submission, pristine)
            self.findings = self.judge.judge()
        if differentiates and self.findings.compared:
            self._admit_unseen_gradients(inputs)

    def _admit_unseen_gradients(self, inputs: Any) -> None:
        known = {id(tensor) for tensor in tensors_in(inputs) if tensor.requires_grad}
        if self.judge is None or not known:
            self.findings.add("the check", Findings(True, False, "saw no gradient"))
        elif any(id(leaf) not in known for leaf in graph_leaves(tensors_in(self.output))):
            self.note = self.note or "gradients were checked by the inputs, not by the parameters"

    def appeal(self) -> None:
        if self.judge is not None:
            self.findings = self.judge.hear_appeal(self.prepare, self.generator)

    def verdict(self) -> Message:
        timed, findings = self.timed, self.findings
        compared = self.judge is not None and verdict(findings)["checked"]
        error = findings.relative_error if compared else math.nan
        try:
            if self.pristine.error is not None:
                error = float(self.pristine.error(self.output))
            metrics = timed.metrics(self.output) if callable(timed.metrics) else timed.metrics
            figures = _figures(metrics)
        except Exception:
            if not findings.differs:  # A wrong answer may well break them.
                raise
            figures = {}
        return verdict(findings, error, self.note) | {"metrics": figures}


def _figures(metrics: Any) -> Message:
    return {str(name): real(float(value)) for name, value in metrics.items()}
