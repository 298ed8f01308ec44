"""What failed and what is in doubt, as sentences for the opening of a report."""

from __future__ import annotations

from typing import Any

import numpy

from ksweep._plot import view, wording
from ksweep._plot.view import Dataset
from ksweep._plot.wording import Shape, counted

MOST_LINES = 8
#: The gravest first.
VERBS = {
    "wrong": "gave a wrong answer",
    "crash": "crashed",
    "error": "raised an error",
    "oom": "ran out of memory",
    "timeout": "timed out",
}


def shapes_where(data: Dataset, chosen: Any) -> list[Shape]:
    """The values of the axes that vary, for each chosen case."""
    dims, varying = data.outcome.dims, view.varying(data)
    labels = {axis: view.labels(data, axis) for axis in varying}
    if "case" in labels:  # Those labels may have names and values of their own.
        labels["case"] = [f"({one})" if "=" in one else one for one in labels["case"]]
    return [
        {axis: labels[axis][i] for axis, i in zip(dims, place) if axis in varying}
        for place in numpy.argwhere(chosen.transpose(*dims).values)
    ]


def _shortened(lines: list[str], table: str) -> list[str]:
    if len(lines) <= MOST_LINES:
        return lines
    return [*lines[: MOST_LINES - 1], f"The table {table} below has the rest."]


def failures(data: Dataset, axis: str) -> list[str]:
    """A sentence for each arm of `axis` and each kind of failure."""
    arms = {"The work": data}
    if axis:
        arms = {
            wording.arm_text(axis, v): data.isel({axis: i}) for i, v in enumerate(data[axis].values)
        }
    noun, lines = "shape" if axis else "case", []
    for outcome, verb in VERBS.items():
        for name, arm in arms.items():
            if not (failed := arm.outcome == outcome).any():
                continue
            every = shapes_where(arm, arm.outcome != "skipped")
            line = f"{name} {verb}{wording.where(shapes_where(arm, failed), every, noun)}."
            if inferred := int((view.inferred(arm) & failed).sum()):
                line += f" Pruning inferred {inferred:,} of these without running them."
            lines.append(line)
    lines = _shortened(lines, "Failures") or ["No case failed."]
    if pending := int((data.outcome == "pending").sum()):
        lines.append(f"The run is unfinished, with {counted(pending, 'case')} still to run.")
    return lines


def _meaning(data: Dataset, code: str) -> str:
    """The text of a doubt, if all its cases have the same one."""
    cases = view.column(data, "findings")
    found = () if cases is None else cases.values.flat
    texts = {one["text"] for own in found for one in own or () if one["code"] == code}
    return f" ({view.short(texts.pop(), 160)})" if len(texts) == 1 else ""


def doubts(data: Dataset, axis: str, findings: list[dict[str, str]]) -> list[str]:
    """`findings` are those of the comparison, if there is one."""
    whole = [*data.attrs.get("findings", ()), *findings]
    lines = [wording.sentence(one["text"]) for one in whole if one["severity"] != "note"]
    timed = counted(int((data.outcome == "ok").sum()), "time")
    for code, cases in view.doubts(data).items():
        line = (
            f'The doubt "{code}"{_meaning(data, code)} applies to {int(cases.sum()):,} of {timed}'
        )
        if axis:
            counts = cases.sum([dim for dim in cases.dims if dim != axis]).values
            own = [
                f"{n:,} of {wording.arm_text(axis, v)}"
                for v, n in zip(data[axis].values, counts)
                if n
            ]
            line += f": {wording.listing(own)}"
        lines.append(line + ".")
    return _shortened(list(dict.fromkeys(lines)), "Findings") or ["No time is in doubt."]
