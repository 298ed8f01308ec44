"""Maps over two axes: of a figure, of a ratio, of a difference, and of the winner."""

from __future__ import annotations

import math
from typing import Any

import numpy
import xarray
from matplotlib.colors import ListedColormap, LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ksweep._home import Error
from ksweep._plot import failures, style, view
from ksweep._plot.cells import Layer, draw_layer
from ksweep._plot.view import Dataset, Request, Sides


def _finite(values: Any) -> Any:
    return values.values[numpy.isfinite(values.values)]


def figure_where_ok(data: Dataset, name: str) -> Any:
    return data[view.figure_of(data, name)].astype(float).where(data.outcome == "ok")


def heat_map(data: Dataset, request: Request) -> Figure:
    name = request.value or "time_ms"
    values = figure_where_ok(data, name)
    seen = _finite(values)
    low, high = (seen.min(), seen.max()) if seen.size else (0, 1)
    norm: Any = Normalize(low, high if high > low else low + (abs(low) or 1))
    if low >= 0 and high > 0 and high > 10 * (least := seen[seen > 0].min()):
        norm = LogNorm(least, high) if low > 0 else SymLogNorm(least, vmin=0, vmax=high)
    title = style.TITLES.get(name, name)
    layer = Layer(values, {"": data}, "viridis", norm, style.units_of(name), title)
    return draw_layer(layer, request).finish(title, data)


def ratios(sides: Sides, name: str) -> tuple[Any, str]:
    """The ratios, and a warning if they are not all of like with like."""
    first, second = (figure_where_ok(side, name) for side in sides.data)
    values = (first / second).where((first > 0) & (second > 0))
    a, b = (view.column(side, "method", side.outcome) for side in sides.data)
    unlike = int(((a != b) & values.notnull()).sum()) if sides.axis != "cache" else 0
    notes = [f"In {unlike} cells the two were timed by different methods."] * bool(unlike)
    if name == "time_ms" and (stalls := view.doubts(*sides.data).get("stalls")) is not None:
        a, b = (view.column(side, "mean_ms") for side in sides.data)
        values = values.where(~stalls, a / b)
        notes.append("Where a case stalls, the ratio is that of the means.")
    return values, " ".join(notes)


def _layer_of(sides: Sides, values: Any, norm: Any, units: Any, label: str) -> Layer:
    return Layer(values, dict(zip(sides.names, sides.data)), "RdBu", norm, units, label)


def _around_one(values: Any) -> LogNorm:
    reach = math.exp(numpy.abs(numpy.log(_finite(values))).max(initial=0.2))
    return LogNorm(1 / reach, reach)


def speedup_map(data: Dataset, request: Request) -> Figure:
    axis, arm, baseline = data.attrs["pairing"]
    names = {"arm": arm or f"this {axis}", "baseline": f"{view.short(baseline, 28)} (baseline)"}
    sides = {name: failures.unpaired(data, role) for role, name in names.items()}
    name, values = request.value, data[request.value]
    layer = Layer(values, sides, "RdBu", _around_one(values), style.ratio_text, name)
    return draw_layer(layer, request).finish(name, data)


def ratio_map(data: Dataset, request: Request) -> Figure:
    name, sides = request.value or "time_ms", view.find_sides(data, request.ratio, request.over)
    values, note = ratios(sides, name)
    first, second = map(view.short, sides.names)
    label = f"{first} / {second}" + (
        f"\n(above 1x, {second} is faster)" if name == "time_ms" else ""
    )
    layer = _layer_of(sides, values, _around_one(values), style.ratio_text, label)
    title = f"{style.TITLES.get(name, name)} of {first} over {second}"
    return draw_layer(layer, request).finish(title, sides.data[0], note)


def difference_map(data: Dataset, request: Request) -> Figure:
    name = request.value or view.ours(data, "error")
    sides = view.find_sides(data, request.difference, request.over)
    values = figure_where_ok(sides.data[0], name) - figure_where_ok(sides.data[1], name)
    seen = numpy.abs(_finite(values))
    seen = seen[seen > 0] if seen.any() else numpy.ones(1)
    # Linear around zero, and logarithmic past the smaller differences.
    threshold = 10.0 ** math.floor(math.log10(numpy.median(seen)))
    norm = SymLogNorm(threshold, vmin=-seen.max(), vmax=seen.max())
    first, second = map(view.short, sides.names)
    title = f"{style.TITLES.get(name, name)} of {first} minus that of {second}"
    layer = _layer_of(sides, values, norm, style.units_of(name), title)
    return draw_layer(layer, request).finish(title, sides.data[0])


def _comparable_times(data: Dataset, axis: str) -> Any:
    """The medians, or the means at a shape where any arm stalls, since medians hide stalls."""
    stalls = view.doubts(data).get("stalls")
    if stalls is None:
        return data.time_ms
    return data.time_ms.where(~stalls.any(axis), view.column(data, "mean_ms"))


def winner_map(data: Dataset, request: Request) -> Figure:
    axis = view.require("axis with several values", request.over or "impl", view.varying(data))
    names = view.values_of(data, axis)
    palette = [colour for colour in style.COLOURS if colour != "#000000"]
    if len(names) > len(palette):
        raise Error(
            f"{axis} has {len(names)} values, and a map tells {len(palette)} apart; use --select"
        )
    times = data.time_ms.fillna(numpy.inf)
    best = _comparable_times(data, axis).fillna(numpy.inf).argmin(axis)
    # Where none is ok, the cell shows the first that ran.
    shown = xarray.where(
        numpy.isfinite(times).any(axis), best, (data.outcome != "skipped").argmax(axis)
    )
    winners = data.isel({axis: shown}).drop_vars(axis)
    low = view.column(data, "q1_ms", times).fillna(times)
    high = view.column(winners, "q3_ms", winners.time_ms).fillna(winners.time_ms)
    layer = Layer(
        best.where(winners.outcome == "ok"),
        {"": winners},
        ListedColormap(palette[: len(names)]),
        Normalize(-0.5, len(names) - 0.5),
        doubtful=((low <= high).sum(axis) > 1) & (winners.outcome == "ok"),
        rivals={
            name: (data.isel({axis: i}, drop=True), palette[i]) for i, name in enumerate(names)
        },
    )
    page = draw_layer(layer, request)
    page.legend = {view.short(n): Patch(facecolor=c) for n, c in zip(names, palette)} | page.legend
    return page.finish(f"the fastest {axis}", winners)
