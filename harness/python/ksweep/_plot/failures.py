"""Which cases of a series have no time, and whose failure each is."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ksweep._plot import marks, view
from ksweep._plot.marks import State
from ksweep._plot.view import Dataset, Sides

BASELINE_COLOUR = "#444444"


@dataclass(frozen=True)
class Failure:
    owner: str  # Empty if the panel has only one series.
    colour: str
    state: State
    place: int  # Among the points of its series.


def paired(sides: Sides) -> Dataset:
    """The cases of the first side against those of the second, which is the baseline.

    A case is ok only if both sides are, and has the doubts of both. `unpaired` gives back the
    outcomes of each side.
    """
    kept = {}
    for role, side in zip(("arm", "baseline"), sides.data):
        kept[f"ksweep:{role}_outcome"] = side.outcome
        kept[f"ksweep:{role}_inferred"] = view.inferred(side)
    return view.as_one(*sides.data).assign(kept).assign_attrs(pairing=(sides.axis, *sides.names))


def unpaired(data: Dataset, role: str) -> Dataset:
    own = {"outcome": "outcome", view.ours(data, "inferred"): "inferred"}
    return data.assign({name: data[f"ksweep:{role}_{kept}"].variable for name, kept in own.items()})


def _failures_of(part: Dataset, owner: str, colour: str) -> list[Failure]:
    states = zip(part.outcome.values.ravel(), view.inferred(part).values.ravel())
    return [
        Failure(owner, colour, (outcome, bool(inferred)), place)
        for place, (outcome, inferred) in enumerate(states)
        if outcome not in ("ok", "skipped")
    ]


def find(part: Dataset, series: dict[str, str], colour: str) -> list[Failure]:
    """`series` has the label of each axis by which this series differs from the others."""

    def owner(name: str, axis: str = "") -> str:
        others = (f"{one}={label}" for one, label in series.items() if one != axis)
        return ", ".join(filter(None, [name, *others]))

    if "pairing" not in part.attrs:
        return _failures_of(part, owner(""), colour)
    axis, arm, baseline = part.attrs["pairing"]
    arm = series.get(axis) or view.short(arm, 28) or f"this {axis}"
    baseline = view.short(baseline, 28) + " (baseline)"
    return [
        *_failures_of(unpaired(part, "arm"), owner(arm, axis), colour),
        *_failures_of(unpaired(part, "baseline"), owner(baseline, axis), BASELINE_COLOUR),
    ]


def describe(failures: list[Failure]) -> str:
    """Such as "mine: timeout (2 cases), crash; aten: error"."""
    counts: dict[str, Counter[State]] = {}
    for one in dict.fromkeys(failures):
        counts.setdefault(one.owner, Counter())[one.state] += 1
    return "; ".join(
        (f"{owner}: " if owner else "")
        + ", ".join(marks.failure_text(*s) + f" ({n} cases)" * (n > 1) for s, n in own.items())
        for owner, own in counts.items()
    )
