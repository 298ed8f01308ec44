"""What figures of points share: a panel for each slice, a colour for each series, and axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy

from ksweep._plot import failures, marks, style, view
from ksweep._plot.failures import Failure
from ksweep._plot.view import Dataset, Request

SHAPES = "os^Dv<>P"
Look = dict[str, Any]
#: Draws a series in a panel. Returns its handle for the legend, and its points' x and y.
Draw = Callable[[Any, Dataset, Look], tuple[Any, Any, Any]]
#: Puts the failures of a panel's series in a strip.
Strip = Callable[[style.Page, Any, list[Failure]], None]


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


def draw_page(
    data: Dataset, request: Request, along: list[str], draw: Draw, strip: Strip, height: float = 2.8
) -> style.Page:
    series_axes, panel_axes = _split(data, request, along)
    panels, series = view.slices(data, panel_axes), view.slices(data, series_axes)
    names = {axis: view.labels(data, axis, 28) for axis in series_axes}
    page = style.make_page([title for title, _ in panels], 3.6, height, request)
    page.legend = {label: None for label, _ in series if label}  # They come before the marks.
    for panel, (_, outer) in zip(page.panels, panels):
        if panel is not page.panels[0]:
            panel.sharex(page.panels[0])
            panel.sharey(page.panels[0])
        panel.grid(alpha=0.25)
        failed = []
        for i, (label, inner) in enumerate(series):
            part = data.isel(outer | inner).stack(
                point=[a for a in data.outcome.dims if a not in outer | inner]
            )
            look = {"color": style.COLOURS[i], "marker": SHAPES[i], "markersize": 4}
            handle, x, y = draw(panel, part, look)
            page.legend |= {label: handle} if label else {}
            _mark_doubts(page, panel, part, x, y)
            own = {axis: names[axis][place] for axis, place in inner.items()}
            failed += failures.find(part, own, style.COLOURS[i])
        strip(page, panel, failed)
    return page


def _mark_doubts(page: style.Page, panel: Any, part: Dataset, x: Any, y: Any) -> None:
    for doubt, cases in view.doubts(part).items():
        if (chosen := cases.values).any():
            (outlines,) = panel.plot(x[chosen], y[chosen], **marks.doubt_style(doubt))
            page.legend[marks.doubt_text(doubt)] = outlines


def _scale(values: Any) -> str:
    seen = numpy.asarray(values, float)
    seen = seen[numpy.isfinite(seen)]
    return "log" if seen.size and seen.min() > 0 and seen.max() > 8 * seen.min() else "linear"


def dress(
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
        if not numpy.isfinite(numpy.asarray(values, float)).any():
            getattr(panel, f"{which}axis").set_ticks([])
