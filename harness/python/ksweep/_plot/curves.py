"""Figures of points: against a size, against drawn sizes, by category, and under a roofline."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy
from matplotlib.figure import Figure

from ksweep._home import Error
from ksweep._plot import style, view
from ksweep._plot.maps import figure_where_ok, ratios
from ksweep._plot.view import Dataset, Request

SHAPES = "os^Dv<>P"
Look = dict[str, Any]
#: Draws a series in a panel, adds its marks to the legend, and returns its own handle for that.
Draw = Callable[[Any, Dataset, Look, Look], Any]


def _split(data: Dataset, request: Request, along: list[str]) -> tuple[list[str], list[str]]:
    """The axes of the series, as many as have colours, and those of the panels."""
    if request.panel:
        view.require("axis", request.panel, data.outcome.dims)
    rest = view.other_axes(data, request, along)
    series: list[str] = []
    for axis in sorted(
        rest, key=lambda axis: (axis in view.sizes(data), axis not in ("impl", "env", "run"))
    ):
        fits = math.prod(data.sizes[a] for a in [*series, axis]) <= len(style.COLOURS)
        if fits and axis != request.panel and not (series and axis in view.sizes(data)):
            series.append(axis)
    return series, [axis for axis in rest if axis not in series]


def _page(
    data: Dataset, request: Request, along: list[str], draw: Draw, height: float = 2.8
) -> style.Page:
    series_axes, panel_axes = _split(data, request, along)
    panels, series = view.slices(data, panel_axes), view.slices(data, series_axes)
    page = style.make_page([title for title, _ in panels], 3.6, height)
    marks: Look = {}
    for panel, (_, outer) in zip(page.panels, panels):
        if panel is not page.panels[0]:
            panel.sharex(page.panels[0])
            panel.sharey(page.panels[0])
        panel.grid(alpha=0.25)
        for i, (label, inner) in enumerate(series):
            part = data.isel(outer | inner).stack(
                point=[a for a in data.outcome.dims if a not in outer | inner]
            )
            look = {"color": style.COLOURS[i], "marker": SHAPES[i], "markersize": 4}
            handle = draw(panel, part, look, marks)
            page.legend |= {label: handle} if label else {}
    page.legend |= marks
    return page


def _failures(part: Dataset, colour: str, legend: Look) -> Iterator[tuple[Any, Look]]:
    """The points of each kind, and their mark, which is added to the legend."""
    inferred = view.inferred(part).values
    for outcome, guessed in sorted(set(zip(part.outcome.values, inferred))):
        if outcome not in ("ok", "skipped"):
            legend[style.outcome_text(outcome, guessed)] = style.mark(outcome, guessed)
            cells = (part.outcome.values == outcome) & (inferred == guessed)
            yield cells, style.mark_style(outcome, guessed, colour)


def _mark_failures(panel: Any, part: Dataset, places: Any, colour: str, legend: Look) -> None:
    """Along the top, a row for each series."""
    height, along_x = 0.97 - 0.035 * style.COLOURS.index(colour), panel.get_xaxis_transform()
    for cells, look in _failures(part, colour, legend):
        panel.plot(places[cells], [height] * cells.sum(), transform=along_x, **look)


def _mark_doubts(panel: Any, part: Dataset, x: Any, y: Any, legend: Look) -> None:
    for doubt, cases in view.doubts(part).items():
        if (chosen := cases.values).any():
            (legend[doubt],) = panel.plot(x[chosen], y[chosen], **style.doubt_style(doubt))


def _scale(values: Any) -> str:
    seen = numpy.asarray(values, float)
    seen = seen[numpy.isfinite(seen)]
    return "log" if seen.size and seen.min() > 0 and seen.max() > 8 * seen.min() else "linear"


def _dress(
    page: style.Page, which: str, label: str, values: Any, units: Callable[[float], str]
) -> None:
    is_speedup = label.startswith(style.SPEEDUP)
    scale = _scale(numpy.append(values, 1) if is_speedup else values)
    for panel in page.panels:
        if is_speedup:
            (panel.axvline if which == "x" else panel.axhline)(1, color="#777777", linewidth=0.8)
            # In a narrower range, noise would look like a gain and every tick would read 1x.
            panel.update_datalim([(0.95, 0.95), (1.05, 1.05)], which == "x", which == "y")
            panel.autoscale(axis=which)
        panel.set(**{f"{which}scale": scale, f"{which}label": label})
    for panel in page.panels:
        style.label_ticks(getattr(panel, f"{which}axis"), units)


def _make_room(page: style.Page, data: Dataset) -> None:
    """So that no mark of a failure could be read as a time."""
    panel = page.panels[0]
    if not data.outcome.isin(["ok", "skipped"]).all():
        low, high = panel.get_ylim()
        logarithmic = panel.get_yscale() == "log"
        panel.set_ylim(low, high * (high / low) ** 0.25 if logarithmic else high + (high - low) / 4)


def _spread(part: Dataset, name: str) -> Any:
    """From the median down to the first quartile, and up to the third."""
    if name != "time_ms" or view.column(part, "q1_ms") is None:
        return None
    return numpy.abs([view.column(part, end) - part.time_ms for end in ("q1_ms", "q3_ms")])


def _spread_note(data: Dataset, name: str) -> str:
    return "" if _spread(data, name) is None else "A bar spans the first to the third quartile."


def curves(data: Dataset, request: Request) -> Figure:
    name = request.value or "time_ms"
    data = data.assign(shown=figure_where_ok(data, name))
    longest = sorted(view.sizes(data), key=lambda axis: data.sizes[axis])
    x = view.require("axis", request.x, data.outcome.dims) if request.x else "".join(longest[-1:])
    if x not in view.sizes(data):
        return _categories(data, request, name)

    def draw(panel: Any, part: Dataset, look: Look, marks: Look) -> Any:
        part = part.isel(point=part.outcome.values != "skipped")  # Or its line would break there.
        _mark_failures(panel, part, part[x].values, look["color"], marks)
        _mark_doubts(panel, part, part[x].values, part.shown.values, marks)
        return panel.errorbar(part[x].values, part.shown.values, _spread(part, name), **look)[0]

    page = _page(data, request, [x], draw)
    _dress(page, "x", x, data[x], lambda number: f"{number:g}")
    _dress(page, "y", style.TITLES.get(name, name), data.shown, style.units_of(name))
    ticks = data[x].values[:: math.ceil(data.sizes[x] / 7)]
    page.panels[0].set_xticks(ticks, [view.text(tick) for tick in ticks])
    page.panels[0].set_xticks([], minor=True)
    _make_room(page, data)
    return page.finish(
        f"{style.TITLES.get(name, name)} against {x}", data, _spread_note(data, name)
    )


def _categories(data: Dataset, request: Request, name: str) -> Figure:
    """A row for each value of an axis that is no size."""
    rows = request.x or max(data.outcome.dims, key=lambda axis: data.sizes[axis])
    places = numpy.arange(data.sizes[rows])

    def draw(panel: Any, part: Dataset, look: Look, marks: Look) -> Any:
        heights = places + 0.09 * style.COLOURS.index(look["color"])
        outside = {"transform": panel.get_yaxis_transform(), "clip_on": False}
        for cells, failed in _failures(part, look["color"], marks):
            # Outside the panel, so that it is not read as a figure.
            panel.plot([1.04] * cells.sum(), heights[cells], **outside, **failed)
        _mark_doubts(panel, part, part.shown.values, heights, marks)
        return panel.errorbar(
            part.shown.values, heights, xerr=_spread(part, name), linestyle="", **look
        )[0]

    page = _page(data, request, [rows], draw, min(0.6 + 0.2 * len(places), 20))
    _dress(page, "x", style.TITLES.get(name, name), data.shown, style.units_of(name))
    step = math.ceil(len(places) / 100)
    page.panels[0].set_yticks(places[::step], view.labels(data, rows)[::step])
    page.panels[0].set(ylim=(len(places) - 0.2, -0.5), ylabel=rows)
    return page.finish(style.TITLES.get(name, name), data, _spread_note(data, name))


def _drawn_size(data: Dataset, axis: str) -> tuple[Any, str]:
    """The elements of the drawn tensors, or else the product of the drawn numbers."""
    drawn = view.columns_of(data, axis)
    if shapes := [name for name in drawn if name.endswith("_shape")]:
        counts = [
            [math.prod(int(n) for n in str(s).split("x") if n) for s in data[name].values]
            for name in shapes
        ]
        return numpy.sum(numpy.array(counts, float), 0), "elements"
    numbers = [name for name in drawn if data[name].dtype.kind in "if"]
    if not numbers:
        return data[axis].values, axis
    return numpy.prod([data[name].values.astype(float) for name in numbers], 0), " x ".join(numbers)


def scatter(data: Dataset, request: Request) -> Figure:
    axis = view.numbered(data)
    if not axis:
        raise Error("--kind scatter is for runs of --fuzz or --cases; choose heat or curves")
    rate = view.ours(data, "flops_per_s")
    rate = rate if data[rate].notnull().any() else "time_ms"
    name, note = request.value or ("time_ms" if request.ratio else rate), ""
    title, units = style.TITLES.get(name, name), style.units_of(name)
    if request.ratio:
        sides = view.find_sides(data, request.ratio, request.over)
        values, note = ratios(sides, name)
        title += " of " + " over ".join(map(view.short, sides.names))
        units = style.ratio_text
        data = view.as_one(*sides.data).assign(shown=values)
    else:
        data = data.assign(shown=figure_where_ok(data, name))
    if request.x:
        numeric = [n for n, c in data.coords.items() if c.dims == (axis,) and c.dtype.kind in "if"]
        size, label = data[view.require("drawn number", request.x, numeric)].values, request.x
    else:
        size, label = _drawn_size(data, axis)

    def draw(panel: Any, part: Dataset, look: Look, marks: Look) -> Any:
        _mark_failures(panel, part, size, look["color"], marks)
        _mark_doubts(panel, part, size, part.shown.values, marks)
        if axis == "case" and len(size) <= 24 and look["color"] == style.COLOURS[0]:
            for text, *place in zip(view.labels(data, axis), size, part.shown.values):
                panel.annotate(text, place, (5, 4), textcoords="offset points", fontsize=7)
        if request.ratio:
            panel.axhline(1, color="#777777", linewidth=0.8)
        return panel.plot(size, part.shown.values, linestyle="", alpha=0.75, **look)[0]

    page = _page(data, request, [axis], draw)
    _dress(page, "x", label, size, style.count_text)
    _dress(page, "y", title, [1, 10] if request.ratio else data.shown, units)
    _make_room(page, data)
    return page.finish(f"{title} against size", data, note)


def has_counts(data: Dataset) -> bool:
    flops, moved = (view.column(data, name) for name in ("flops_per_s", "bytes_per_s"))
    return flops is not None and bool(((flops > 0) & (moved > 0)).any())


def roofline(data: Dataset, request: Request) -> Figure:
    if not has_counts(data):
        raise Error(
            "a roofline needs ok cases that count both flops and bytes; give the scenario both"
        )
    data = data.assign(shown=view.column(data, "flops_per_s"))
    data = data.assign(intensity=data.shown / view.column(data, "bytes_per_s"))
    seen = data.intensity.values[(numpy.isfinite(data.intensity) & (data.intensity > 0)).values]
    span = numpy.geomspace(seen.min() / 2, seen.max() * 2, 200)

    def draw(panel: Any, part: Dataset, look: Look, marks: Look) -> Any:
        flops, moved = (
            (view.column(part, f"{r}_per_s") / view.column(part, f"{r}_share")).max().item()
            for r in ("flops", "bytes")
        )
        panel.plot(span, numpy.minimum(flops, moved * span), color=look["color"], linewidth=1)
        _mark_doubts(panel, part, part.intensity.values, part.shown.values, marks)
        return panel.plot(
            part.intensity.values, part.shown.values, linestyle="", alpha=0.75, **look
        )[0]

    along = [axis for axis in [*view.sizes(data), view.numbered(data)] if axis != "threads"]
    page = _page(data, request, along, draw)
    _dress(page, "x", "FLOP per byte", [1, 10], lambda number: f"{number:g}")
    _dress(page, "y", "FLOP/s", [1, 10], style.count_text)
    left_out = int(((data.outcome != "ok") & (data.outcome != "skipped")).sum())
    note = "The lines are the measured peaks; data in a cache can pass them."
    return page.finish(
        "roofline", data, note + (f" {left_out} cases have no time." if left_out else "")
    )
