"""A figure against a size, or in a row for each value of an axis that is no size."""

from __future__ import annotations

import math
from typing import Any

import numpy
from matplotlib.figure import Figure

from ksweep._plot import strips, style, view
from ksweep._plot.failures import Failure
from ksweep._plot.maps import figure_where_ok
from ksweep._plot.series import Look, draw_page, dress
from ksweep._plot.view import Dataset, Request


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

    def draw(panel: Any, part: Dataset, look: Look) -> tuple[Any, Any, Any]:
        ran = part.isel(point=part.outcome.values != "skipped")  # Or its line would break there.
        line = panel.errorbar(ran[x].values, ran.shown.values, _spread(ran, name), **look)[0]
        return line, part[x].values, part.shown.values

    def strip(page: style.Page, panel: Any, failed: list[Failure]) -> None:
        strips.above(page, panel, failed, data[x].values)

    page = draw_page(data, request, [x], draw, strip)
    dress(page, "x", x, data[x], lambda number: f"{number:g}")
    dress(page, "y", style.TITLES.get(name, name), data.shown, style.units_of(name))
    ticks = data[x].values[:: math.ceil(data.sizes[x] / 8)]
    page.panels[0].set_xticks(ticks, [view.text(tick) for tick in ticks])
    page.panels[0].set_xticks([], minor=True)
    return page.finish(
        f"{style.TITLES.get(name, name)} against {x}", data, _spread_note(data, name)
    )


def _categories(data: Dataset, request: Request, name: str) -> Figure:
    """A row for each value of an axis that is no size."""
    rows = request.x or max(data.outcome.dims, key=lambda axis: data.sizes[axis])
    places = numpy.arange(data.sizes[rows])

    def draw(panel: Any, part: Dataset, look: Look) -> tuple[Any, Any, Any]:
        x, y = part.shown.values, places + 0.09 * style.COLOURS.index(look["color"])
        return panel.errorbar(x, y, xerr=_spread(part, name), linestyle="", **look)[0], x, y

    def strip(page: style.Page, panel: Any, failed: list[Failure]) -> None:
        strips.beside(page, panel, {y: [one for one in failed if one.place == y] for y in places})

    page = draw_page(data, request, [rows], draw, strip, min(0.6 + 0.2 * len(places), 20))
    dress(page, "x", style.TITLES.get(name, name), data.shown, style.units_of(name))
    step = math.ceil(len(places) / 100)
    page.panels[0].set_yticks(places[::step], view.labels(data, rows)[::step])
    page.panels[0].set(ylim=(len(places) - 0.2, -0.5), ylabel=rows)
    return page.finish(style.TITLES.get(name, name), data, _spread_note(data, name))
