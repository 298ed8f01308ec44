"""Where a model's time goes: calls times time, by operator or by listed case."""

from __future__ import annotations

from typing import Any

import numpy
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from ksweep._home import Error
from ksweep._plot import failures, marks, strips, style, view
from ksweep._plot.view import Dataset, Request

MOST_BARS = 16
MOST_SERIES = len(style.COLOURS)
DOUBTFUL = ".."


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


class PieceLabel(Text):
    """The first of its texts that fits in a piece of a bar, at whatever size the figure has."""

    def __init__(self, piece: Any, texts: list[str]) -> None:
        colour = piece.get_facecolor()
        look: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "fontsize": 7,
            "color": style.ink_on(colour),
        }
        ground = {"facecolor": colour, "linewidth": 0, "pad": 1.5}
        super().__init__(*piece.get_center(), bbox=ground, in_layout=False, **look)
        self.piece, self.texts = piece, texts

    def draw(self, renderer: Any) -> None:
        room = self.piece.get_window_extent(renderer).width - renderer.points_to_pixels(2)
        for text in [*self.texts, ""]:
            self.set_text(text)
            if self.get_window_extent(renderer).width <= room:
                break
        super().draw(renderer)


def _piece_labels(data: Dataset) -> list[list[str]]:
    """For each case, from the fullest label to the shortest."""
    is_model = "shapes" in data.coords
    names = (
        [view.short(s, 60) for s in data.shapes.values] if is_model else view.labels(data, "case")
    )
    return [
        [f"{name}, {calls:,} call{'s' * int(calls != 1)}", name, f"case {case}", f"#{case}"]
        for name, calls, case in zip(names, data.calls.values, data.case.values)
    ]


def _draw_bar(panel: Any, place: float, height: float, pieces: list[Any], colour: str) -> None:
    """Each piece has a case's time, whether that has a doubt, and its labels."""
    left = 0.0
    for time, is_doubtful, labels in sorted(pieces, reverse=True):
        look = {"color": colour, "edgecolor": "white", "hatch": DOUBTFUL if is_doubtful else None}
        (piece,) = panel.barh(place, time, height, left, linewidth=0.8, **look)
        panel.add_artist(PieceLabel(piece, labels))
        left += time


def _bars(data: Dataset, times: Any) -> tuple[Any, list[str]]:
    """The name of each case's bar, and those names from the longest bar down."""
    names = _names(data)
    ranked = sorted(set(names), key=lambda name: (-times[names == name].sum(), name))
    if len(ranked) <= MOST_BARS:
        return names, ranked
    kept, rest = ranked[: MOST_BARS - 1], f"{len(ranked) - MOST_BARS + 1} others"
    return numpy.where(numpy.isin(names, kept), names, rest), [*kept, rest]


def _sum_text(time: float, total: float, has_failures: bool) -> str:
    """A bar that lacks a failed case must not read as a fast one."""
    if not time:
        return "" if has_failures else " no time"
    return f" {'at least ' * has_failures}{style.time_text(time)}, {time / total:.1%}"


def breakdown(data: Dataset, request: Request) -> Figure:
    if not is_weighted(data):
        raise Error("a breakdown needs the column calls; run a model's operators, or add it")
    data, has_unreplaced = _with_unreplaced(data)
    series = view.slices(data, [axis for axis in view.varying(data) if axis != "case"])
    if len(series) > MOST_SERIES:
        raise Error(f"a breakdown has up to {MOST_SERIES} series; narrow it with --select")
    weighted = (data.time_ms * data.calls.astype(float)).fillna(0)
    doubts, labels = view.doubts(data), _piece_labels(data)
    doubtful = sum(doubts.values(), data.time_ms.isnull() * 0) > 0
    names, ranked = _bars(data, weighted.isel(series[0][1]).values.ravel())

    page = style.make_page([""], 5.5, 0.2 + 0.18 * len(ranked) * len(series), request)
    panel, height, failed = page.panels[0], 0.85 / len(series), {}
    for number, (label, where) in enumerate(series):
        times, colour = weighted.isel(where).values.ravel(), style.COLOURS[number]
        pieces = list(zip(times, doubtful.isel(where).values.ravel(), labels))
        own = {axis: view.labels(data, axis, 28)[place] for axis, place in where.items()}
        found = failures.find(data.isel(where), own, colour)
        for row, name in enumerate(ranked):
            cases = numpy.flatnonzero((names == name) & (times > 0))
            place = row + (number - (len(series) - 1) / 2) * height
            failed[place] = [one for one in found if names[one.place] == name]
            _draw_bar(panel, place, height, [pieces[i] for i in cases], colour)
            text = _sum_text(time := times[cases].sum(), times.sum(), bool(failed[place]))
            panel.text(time, place, text, va="center", fontsize=8)
        lacking = int((data.outcome.isel(where) != "ok").sum())
        total = f"{label or 'total'}: {style.time_text(times.sum())}"
        total += f", without {lacking} of its cases" * bool(lacking)
        page.legend[total] = Patch(color=colour)
    if doubts:
        dotted = Patch(facecolor="grey", edgecolor="white", hatch=DOUBTFUL)
        page.legend[marks.doubt_text(", ".join(doubts))] = dotted
    strips.beside(page, panel, failed)
    panel.set_yticks(range(len(ranked)), [view.short(name) for name in ranked])
    panel.set(ylim=(len(ranked) - 0.5, -0.5), xlim=(0, 1.25 * panel.get_xlim()[1]))
    style.label_ticks(panel.xaxis, style.time_text)
    note = "Each piece of a bar is a case, labelled by its shapes or else by its number."
    note *= "op" in data.coords
    note += " What an impl skips counts at the first impl's time." * has_unreplaced
    return page.finish("calls times median time", data, note.strip())
