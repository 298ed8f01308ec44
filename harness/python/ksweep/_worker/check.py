"""Calls the timed workload once more, and judges it by the same case prepared anew."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.comparison import Findings
from ksweep._worker.passes import call, inputs_of, random_gradient, require_gradients, steps_of
from ksweep._worker.protocol import Message, real
from ksweep._worker.reference import Judge, Submission, answers_in, input_gradients
from ksweep._worker.tensors import is_inexact, tensors_in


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


def check_workload(
    timed: Workload,
    prepare: Callable[[], Workload],
    differentiates: bool,
    appeal: bool,
    generator: Any,
) -> Message:
    judged = timed.reference is not None or timed.check is not None
    if not judged and timed.error is None and not callable(timed.metrics):
        return verdict(Findings()) | {"metrics": _figures(timed.metrics)}
    pristine = prepare() if judged else timed
    if timed.reset is not None:
        timed.reset()
    inputs = inputs_of(timed)
    originals = inputs_of(pristine) if judged else inputs
    renewed = timed.reset is not None or callable(timed.inputs)
    overwritten = _restore(inputs, originals) and not renewed
    if differentiates:
        require_gradients(inputs)
    output = call(steps_of(timed), inputs, timed.in_place)

    findings, error = Findings(), math.nan
    try:
        if pristine.check is not None:
            findings = _own_check(pristine, output, originals)
        elif pristine.reference is not None:
            submission = _submit(output, inputs, originals, generator if differentiates else None)
            judge = Judge(submission, pristine)
            findings = judge.hear_appeal(prepare, generator) if appeal else judge.judge()
            error = findings.relative_error if verdict(findings)["checked"] else math.nan
    except Skip as skip:
        findings = Findings(detail=str(skip))
    note = "each call saw what the last wrote to its inputs; set in_place" if overwritten else ""
    try:
        error = error if pristine.error is None else float(pristine.error(output))
        metrics = _figures(timed.metrics(output) if callable(timed.metrics) else timed.metrics)
    except Exception:
        if not findings.differs:  # A wrong answer may well break them.
            raise
        metrics = {}
    return verdict(findings, error, note) | {"metrics": metrics}


def _figures(metrics: Any) -> Message:
    return {str(name): real(float(value)) for name, value in metrics.items()}
