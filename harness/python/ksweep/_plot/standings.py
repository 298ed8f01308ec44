"""Which arm is the fastest at each shape. `ksweep compare --speedup` decides, and this reads it."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ksweep._home import call
from ksweep._plot import view

Pair = dict[str, Any]
#: It holds for most runs, so a report says it once and does not put every shape in doubt.
NOT_INTERLEAVED = "not interleaved"


@dataclass
class Standing:
    """The arms at one shape."""

    shape: dict[str, str]  # The values in which it differs from other shapes.
    kind: str  # "won", "ahead", "doubtful", "alone", "tied", "not judged" or "untimed".
    leader: str = ""
    lead: float = 1  # The next arm's time over the leader's.
    tied: tuple[str, ...] = ()  # The arms that may be the fastest, if there are several.
    wrong: tuple[str, ...] = ()  # The arms whose answers are wrong.


@dataclass
class Standings:
    found: dict[str, Any]  # The JSON of `compare`.
    table: list[list[str]]  # The table of `compare --speedup`, with its titles first.
    shapes: list[Standing]


def _times(pairs: list[Pair], baseline: str) -> dict[str, float]:
    """On the baseline's scale, as the table has them."""
    first = pairs[0]["baseline_time_ms"]
    times = {p["arm"]: first * p["ratio"] if p["ratio"] else p["time_ms"] for p in pairs}
    return {arm: time for arm, time in ({baseline: first} | times).items() if time is not None}


def _standing(
    shape: dict[str, str], pairs: list[Pair], baseline: str, fastest: list[str] | None
) -> Standing:
    times = _times(pairs, baseline)
    ranked = sorted(times, key=times.__getitem__)
    if not ranked:
        return Standing(shape, "untimed")
    if fastest is None:
        return Standing(shape, "not judged")
    if len(fastest) > 1:
        return Standing(shape, "tied", tied=tuple(fastest))
    if len(ranked) == 1:
        return Standing(shape, "alone", ranked[0])
    timed = [pair for pair in pairs if pair["arm"] in times]
    doubts = {doubt for pair in timed for doubt in pair["doubts"]} - {NOT_INTERLEAVED}
    lead = times[ranked[1]] / times[ranked[0]]
    # The same code differs by several percent between processes, which only replicates can show.
    is_replicated = all(pair["low"] is not None for pair in timed if pair["ratio"])
    is_replicated &= baseline in times
    kind = "doubtful" if doubts else "won" if is_replicated else "ahead"
    return Standing(shape, kind, ranked[0], lead)


def _shapes(cases: list[dict[str, Any]], titles: list[str]) -> list[dict[str, str]]:
    """Each case by the table's columns. A number of a case or a draw is their last resort."""
    names = [name for name in titles if name in cases[0] and name != "calls"]
    shapes = [{name: view.text(case.get(name, "")) for name in names} for case in cases]
    names = [name for name in names if len({shape[name] for shape in shapes}) > 1]
    number = [name for name in names if name in ("draw", "case")]
    names = number if number and len(names) > 4 else [n for n in names if n not in number] or number
    return [{name: shape[name] for name in names} for shape in shapes]


def compare(directories: list[str], axis: str) -> Standings:
    """Raises Error if `compare` refuses."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "comparison.json")
        flags = [f"--output={file}"] + [f"--over={axis}"] * bool(axis)
        call("compare", *(str(Path(one).absolute()) for one in directories), "--speedup", *flags)
        found = json.loads(file.read_bytes())
    (printed,) = found["tables"]
    table = [printed["columns"], *printed["rows"]]
    groups: dict[str, list[Pair]] = {json.dumps(one["case"]): [] for one in found["shapes"]}
    for pair in found["pairs"]:
        groups[json.dumps(pair["case"])].append(pair)
    shapes = _shapes([one["case"] for one in found["shapes"]], table[0])
    standings = [
        _standing(shape, pairs, found["baseline"], one["fastest"])
        for shape, pairs, one in zip(shapes, groups.values(), found["shapes"])
    ]
    for standing, pairs in zip(standings, groups.values()):
        outcomes = {found["baseline"]: pairs[0]["baseline_outcome"]}
        outcomes |= {pair["arm"]: pair["outcome"] for pair in pairs}
        standing.wrong = tuple(arm for arm, outcome in outcomes.items() if outcome == "wrong")
    return Standings(found, table, standings)
