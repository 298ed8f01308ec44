"""Figures with a point for each case: against the case's size, and under a roofline."""

from __future__ import annotations

from typing import Any

import numpy
from matplotlib.figure import Figure

from ksweep._home import Error
from ksweep._plot import failures, listed, strips, style, view
from ksweep._plot.failures import Failure
from ksweep._plot.maps import figure_where_ok, ratios
from ksweep._plot.series import Look, draw_page, dress
from ksweep._plot.view import Dataset, Request

MOST_LABELS = 24


def _label_points(panel: Any, labels: list[str], x: Any, y: Any) -> None:
    """Each case once, at its highest point. `y` has a row for each series."""
    for text, across, up in zip(labels, x, numpy.fmax.reduce(y)):
        if numpy.isfinite(up):
            look = {"textcoords": "offset points", "fontsize": 7, "ha": "center"}
            panel.annotate(text, (across, up), (0, 7), **look)
    panel.margins(0.12)


def scatter(data: Dataset, request: Request) -> Figure:
    axis = view.numbered(data)
    if not axis:
        raise Error("--kind scatter is for runs of --fuzz or --cases; choose heat or curves")
    rate = view.ours(data, "flops_per_s")
    rate = rate if rate in data and data[rate].notnull().any() else "time_ms"
    name, note = request.value or ("time_ms" if request.ratio else rate), ""
    title, units = style.TITLES.get(name, name), style.units_of(name)
    if request.ratio:
        sides = view.find_sides(data, request.ratio, request.over)
        values, note = ratios(sides, name)
        title += " of " + " over ".join(map(view.short, sides.names))
        units = style.ratio_text
        data = failures.paired(sides).assign(shown=values)
    else:
        data = data.assign(shown=figure_where_ok(data, name))
    if request.x:
        label = view.require("drawn or listed size", request.x, listed.numbers(data, axis))
        size = data[label].values
    else:
        size, label = listed.size_of(data, axis)
    heights: dict[Any, list[Any]] = {}

    def draw(panel: Any, part: Dataset, look: Look) -> tuple[Any, Any, Any]:
        if request.ratio:
            panel.axhline(1, color="#777777", linewidth=0.8)
        y = part.shown.values
        heights.setdefault(panel, []).append(y)
        return panel.plot(size, y, linestyle="", alpha=0.75, **look)[0], size, y

    def strip(page: style.Page, panel: Any, failed: list[Failure]) -> None:
        strips.above(page, panel, failed, size)

    page = draw_page(data, request, [axis], draw, strip)
    if axis == "case" and len(size) <= MOST_LABELS:
        for panel, y in heights.items():
            _label_points(panel, view.labels(data, axis), size, y)
    dress(page, "x", label, size, style.count_text)
    dress(page, "y", title, [1, 10] if request.ratio else data.shown, units)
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

    def draw(panel: Any, part: Dataset, look: Look) -> tuple[Any, Any, Any]:
        flops, moved = (
            (view.column(part, f"{r}_per_s") / view.column(part, f"{r}_share")).max().item()
            for r in ("flops", "bytes")
        )
        panel.plot(span, numpy.minimum(flops, moved * span), color=look["color"], linewidth=1)
        x, y = part.intensity.values, part.shown.values
        return panel.plot(x, y, linestyle="", alpha=0.75, **look)[0], x, y

    along = [axis for axis in [*view.sizes(data), view.numbered(data)] if axis != "threads"]
    page = draw_page(data, request, along, draw, strips.counted_above)
    dress(page, "x", "FLOP per byte", [1, 10], lambda number: f"{number:g}")
    dress(page, "y", "FLOP/s", [1, 10], style.count_text)
    note = "The lines are the measured peaks; data in a cache can pass them."
    return page.finish("roofline", data, note)
