"""The opening of a report: who won where and by how much, what failed, and what is in doubt."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any

from ksweep._home import Error
from ksweep._plot import markup, standings, style, troubles, view, wording
from ksweep._plot.standings import Standing, Standings
from ksweep._plot.view import Dataset, Request
from ksweep._plot.winners import name_of
from ksweep._plot.wording import counted

#: A longer table is folded away, under one that has a row for each arm.
MOST_ROWS = 14
NO_WINNER = "There is no winner"
UNCONFIRMED = (
    "An arm that is only ahead has not been shown to win, since even the same code differs by "
    "several percent between processes. That takes `--replicates 5` and a time for the baseline."
)
SENTENCES = {
    "won": "{arm} is the fastest{where}, by {lead} over the next fastest.",
    "ahead": "{arm} is ahead{where}, by {lead} over the next fastest.",
    "doubtful": "{arm} seems ahead{where}, by {lead}, but a time there is in doubt.",
    "alone": "Only {arm} has a time{where}, so it has nothing to beat there.",
    "tied": "It is too close to call{where}: {arm} may be the fastest.",
    "not judged": "There is no winner{where}, since the arms' inputs or timing methods differ.",
    "untimed": "No arm has a time{where}.",
}


def _rank(group: tuple[tuple[str, str], list[Standing]]) -> tuple[int, int]:
    (kind, _), shapes = group
    return list(SENTENCES).index(kind), -len(shapes)


def _who_won(shapes: list[Standing], axis: str) -> list[str]:
    wrong = Counter(arm for one in shapes for arm in one.wrong)
    groups: dict[tuple[str, str], list[Standing]] = {}
    for one in shapes:
        groups.setdefault((one.kind, one.leader), []).append(one)
    lines = []
    for (kind, arm), own in sorted(groups.items(), key=_rank):
        if kind == "tied":
            is_one_tie = len({frozenset(one.tied) for one in own}) == 1
            arm = " or ".join(map(view.short, own[0].tied)) if is_one_tie else "more than one arm"
        where = wording.where([one.shape for one in own], [one.shape for one in shapes])
        lead = wording.factors([one.lead for one in own])
        line = SENTENCES[kind].format(arm=wording.arm_text(axis, arm), where=where, lead=lead)
        if wrong[arm]:
            line += f" Beware that it gave a wrong answer at {counted(wrong[arm], 'other shape')}."
        lines.append(line)
    return lines + [UNCONFIRMED] * any(one.kind == "ahead" for one in shapes)


def _totals(found: dict[str, Any]) -> list[str]:
    """What each arm does to a model's total."""
    lines = []
    for total in found.get("totals", ()):
        arm = f"{view.short(total['arm'])} {name_of(total['case'])}".strip()
        if total["speedup"] is None:
            lines.append(f"{arm} has no total to compare: {total['note']}.")
            continue
        line = (
            f"Over all the calls, {arm} has a speed-up of {wording.factors([total['speedup']])} "
            f'over {view.short(found["baseline"])}, and the verdict is "{total["verdict"]}".'
        )
        doubts = [doubt for doubt in total["doubts"] if doubt != standings.NOT_INTERLEAVED]
        lines.append(line + f" That total is in doubt ({', '.join(doubts)})." * bool(doubts))
    return lines


def _mean_text(mean: dict[str, Any]) -> str:
    mark = " ?" * bool(set(mean["doubts"]) - {standings.NOT_INTERLEAVED})
    factor = wording.factors([mean["speedup"]]) + mark
    return f"{mean['group']} {factor} over {counted(mean['timed'], 'shape')}".strip()


def _table_of_arms(race: Standings) -> str:
    baseline = race.found["baseline"]
    counts = Counter((one.leader, one.kind) for one in race.shapes)
    rows = []
    for arm in dict.fromkeys([baseline, *(pair["arm"] for pair in race.found["pairs"])]):
        means = [
            _mean_text(mean)
            for mean in race.found["means"]
            if mean["arm"] == arm and mean["speedup"] is not None
        ]
        wins = [f"{counts[arm, kind]:,}" for kind in ("won", "ahead", "doubtful")]
        rows.append([view.short(arm), *wins, "baseline" if arm == baseline else "; ".join(means)])
    titles = ["arm", "shapes won", "ahead", "ahead, but in doubt", "geometric mean speed-up"]
    return markup.table(titles, rows)


def _race(race: Standings, axis: str, more: list[str]) -> str:
    titles, *rows = race.table
    table = markup.table(titles, rows)
    if len(rows) > MOST_ROWS:
        table = _table_of_arms(race) + markup.folded("The speed-up at each shape", table)
    key = (
        f"A factor in the table is a speed-up over {view.short(race.found['baseline'])}, so above "
        '1x is faster. "?" marks a time that is in doubt.'
    )
    lines = [*_totals(race.found), *_who_won(race.shapes, axis), *more]
    return markup.bullets(lines) + table + markup.paragraphs([key])


def _tuning(tuning: dict[str, Any]) -> list[str]:
    shapes = tuning["shapes"]
    names = dict.fromkeys(name for one in shapes for name in one["shape"])
    every = [{name: view.text(one["shape"].get(name, "")) for name in names} for one in shapes]
    varying = [name for name in names if len({shape[name] for shape in every}) > 1]
    every = [{name: shape[name] for name in varying} for shape in every]
    groups: dict[str, list[int]] = {}
    for place, one in enumerate(shapes):
        start = f"{name_of(one['winner'])} is the choice" if one["winner"] else NO_WINNER
        groups.setdefault(start, []).append(place)
    lines = []
    for start, places in sorted(groups.items(), key=lambda group: -len(group[1]))[:MOST_ROWS]:
        line = f"{start}{wording.where([every[i] for i in places], every)}."
        won = [shapes[i] for i in places if shapes[i]["winner"]]
        gains = [one["over_baseline"] for one in won if one["over_baseline"]]
        if clear := [gain["speedup"] for gain in gains if not gain["tied"]]:
            line += f" Its speed-up over the baseline is {wording.factors(clear)}"
            line += f" at {len(clear):,} of these shapes." if len(clear) < len(won) else "."
        if tied := sum(bool(one["tied"]) for one in won):
            line += f" It is tied with another configuration at {counted(tied, 'shape')}."
        if doubtful := sum(bool(one["doubts"]) for one in won):
            line += f" Its time is in doubt at {counted(doubtful, 'shape')}."
        lines.append(line)
    if len(groups) > MOST_ROWS:
        lines.append("The table Winners below has the other shapes.")
    if (
        tuning["best_single"]
        and tuning["over_best_single"]
        and len(groups.keys() - {NO_WINNER}) > 1
    ):
        lines.append(
            f"The best single configuration is {name_of(tuning['best_single'])}. These choices "
            f"have a speed-up of {tuning['over_best_single']:.2f}x over it, in geometric mean."
        )
    return lines


def _times(data: Dataset) -> list[str]:
    """For a run in which nothing is compared."""
    timed = data.outcome == "ok"
    if not timed.any():
        return ["No case has a time."]
    least, most = (
        f"{style.time_text(time.item())} at {wording.shape_text(shape)}".removesuffix(" at ")
        for time in (data.time_ms.min(), data.time_ms.max())
        for shape in troubles.shapes_where(data, data.time_ms == time)[:1]
    )
    if timed.sum() == 1:
        return [f"The only time is {least}."]
    return [f"The {int(timed.sum()):,} times run from {least} to {most}."]


def _axis_of_arms(data: Dataset, request: Request) -> str:
    if request.new:
        return "run"
    if (axis := view.compared_axis(data, request)) in view.varying(data):
        return axis
    usual = [data.attrs.get("settings", {}).get("compare"), "impl", "env", "stmt"]
    return next((axis for axis in usual if axis in view.varying(data)), "")


def _compare(data: Dataset, request: Request) -> tuple[str, Standings | None, list[str]]:
    """The axis of the arms, and either their standings or why they have none."""
    axis, paths = _axis_of_arms(data, request), list(filter(None, (request.path, request.new)))
    if not axis and "script" not in data.attrs.get("definition", {}):
        return "", None, []
    try:
        if not all(Path(path).is_dir() for path in paths):
            raise Error("a .pth file lacks the samples; plot the run's directory instead")
        race = standings.compare(paths, "" if request.new else axis)
    except Error as error:
        why = f"No winner is named, since the arms cannot be compared: {error}."
        return axis, None, [why] * bool(axis)
    # Only `compare` knows the axis of a script's arms. If there is none, it compared two versions.
    shared = race.found["pairs"][0]["case"]
    axis = axis or next((one for one in view.varying(data) if one not in shared), "")
    return axis, race if axis else None, []


def make_answer(data: Dataset, request: Request) -> str:
    """As HTML. `data` is the whole run, since `compare` judges all of it."""
    if "tuning" in data.attrs and not request.new:
        axis, race, result = "", None, markup.bullets(_tuning(data.attrs["tuning"]))
    else:
        axis, race, reasons = _compare(data, request)
        tables = [] if request.new else data.attrs.get("totals", [])
        lines = "\n".join(tables[-1]["lines"]) if tables else ""
        total = re.sub(r"\n +", " ", lines).splitlines()  # An indented line continues a total.
        result = (
            _race(race, axis, total) if race else markup.bullets(reasons + (total or _times(data)))
        )
    scope = ["This summary covers the whole run. --select applies to what follows it."]
    return "\n".join(
        [
            markup.paragraphs([style.conditions(data), *scope * bool(request.select)]),
            "<h2>Result</h2>" + result,
            "<h2>What failed</h2>" + markup.bullets(troubles.failures(data, axis)),
            "<h2>What is in doubt</h2>"
            + markup.bullets(troubles.doubts(data, axis, race.found["findings"] if race else [])),
        ]
    )
