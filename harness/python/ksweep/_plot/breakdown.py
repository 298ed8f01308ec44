"""Where a model's time goes: calls times time, by operator or by listed case."""

from __future__ import annotations

from typing import Any

import numpy
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ksweep._home import Error
from ksweep._plot import style, view
from ksweep._plot.view import Dataset, Request

MOST_BARS = 16
MOST_SERIES = len(style.COLOURS)


def is_weighted(data: Dataset) -> bool:
    return bool(data.attrs.get("weighted")) and "calls" in data.coords


def _names(data: Dataset) -> Any:
    if "op" not in data.coords:
        return numpy.array(view.labels(data, "case"))
    return numpy.array([op.removeprefix("aten::").partition(".")[0] for op in data.op.values])


def _with_unreplaced(data: Dataset) -> tuple[Dataset, bool]:
    """A case that an impl skips counts as the first impl's."""
    if "impl" not in data.dims:
        return data, False
    first = data.isel(impl=0, drop=True)
    own = (data.outcome != "skipped") | (first.outcome != "ok")
    return data.where(own, first).assign_attrs(data.attrs), not own.all()


def _draw_bar(panel: Any, place: float, height: float, parts: Any, colour: str) -> None:
    """`parts` has each case's time, and whether that has a doubt."""
    left = 0.0
    for time, is_doubtful in sorted(parts, reverse=True):
        look = {"color": colour, "edgecolor": "white", "hatch": "////" if is_doubtful else None}
        panel.barh(place, time, height, left, linewidth=0.5, **look)
        left += time


def breakdown(data: Dataset, request: Request) -> Figure:
    if not is_weighted(data):
        raise Error("a breakdown needs the column calls; run a model's operators, or add it")
    data, has_unreplaced = _with_unreplaced(data)
    series = view.slices(data, [axis for axis in view.varying(data) if axis != "case"])
    if len(series) > MOST_SERIES:
        raise Error(f"a breakdown has up to {MOST_SERIES} series; narrow it with --select")
    weighted = (data.time_ms * data.calls.astype(float)).fillna(0)
    doubtful = sum(view.doubts(data).values(), data.time_ms.isnull() * 0) > 0
    times = [weighted.isel(where).values.ravel() for _, where in series]
    names = _names(data)
    ranked = sorted(set(names), key=lambda name: (-times[0][names == name].sum(), name))
    if len(ranked) > MOST_BARS:
        rest = f"{len(ranked) - MOST_BARS + 1} others"
        names = numpy.where(numpy.isin(names, ranked[: MOST_BARS - 1]), names, rest)
        ranked = [*ranked[: MOST_BARS - 1], rest]

    page = style.make_page([""], 4.5, 0.4 + 0.09 * len(ranked) * (1 + len(series)))
    panel, height = page.panels[0], 0.8 / len(series)
    for number, ((label, where), own) in enumerate(zip(series, times)):
        doubts, colour = doubtful.isel(where).values.ravel(), style.COLOURS[number]
        for row, name in enumerate(ranked):
            chosen, place = (names == name) & (own > 0), row - 0.4 + (number + 0.5) * height
            _draw_bar(panel, place, height, zip(own[chosen], doubts[chosen]), colour)
            time = own[chosen].sum()
            text = f" {style.time_text(time)}, {time / own.sum():.1%}" if time else " no time"
            panel.text(time, place, text, va="center", fontsize=8)
        lacking = int((data.outcome.isel(where) != "ok").sum())
        total = f"{label or 'total'}: {style.time_text(own.sum())}"
        page.legend[total + f", without {lacking} of its cases" * bool(lacking)] = Patch(
            color=colour
        )
    if doubtful.any():
        page.legend["unsteady, unchecked or disturbed"] = Patch(fc="grey", ec="white", hatch="////")
    panel.set_yticks(range(len(ranked)), [view.short(name) for name in ranked])
    panel.set(ylim=(len(ranked) - 0.5, -0.5), xlim=(0, 1.25 * panel.get_xlim()[1]))
    style.label_ticks(panel.xaxis, style.time_text)
    note = "Each piece of a bar is a case." * ("op" in data.coords)
    note += " What an impl skips counts at the first impl's time." * has_unreplaced
    return page.finish("calls times median time", data, note.strip())
