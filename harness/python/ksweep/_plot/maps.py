"""Maps over two axes: of a figure, of a ratio, of a difference, and of the winner."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy
import xarray
from matplotlib.colors import ListedColormap, LogNorm, Normalize, SymLogNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ksweep._home import Error
from ksweep._plot import style, view
from ksweep._plot.view import Dataset, Request, Sides

#: For the cells in which the first side failed, the second, or both. None is on a colour scale.
FILLS = {(0,): "#F0E442", (1,): "#7FCEB9", (0, 1): "#C4C4C4"}
FAULT_FILL = "#F2B8D8"
SKIPPED: dict[str, Any] = {"facecolor": "white", "edgecolor": "#CCCCCC", "hatch": "////"}


@dataclass
class Layer:
    """What a map shows."""

    values: Any  # NaN wherever a side is not ok.
    sides: dict[str, Dataset]  # Whose outcomes are marked, by name; one without a name if alone.
    colours: Any
    norm: Any
    units: Callable[[float], str] | None = None  # Of the colour bar, if there is one.
    label: str = ""
    doubtful: Any = None  # Cells that get a diamond.


def choose_axes(data: Dataset, request: Request) -> tuple[str, str]:
    """x and y. Either is empty if too few axes vary."""
    for axis in filter(None, (request.x, request.y, request.panel)):
        view.require("axis", axis, data.outcome.dims)
    if request.x and request.x == request.y:
        raise Error(f"-x and -y are both {request.x}; give two axes")
    sizes = view.sizes(data)
    ranked = [axis for axis in view.varying(data) if axis not in sizes] + sizes
    free = ["", "", *(axis for axis in ranked if axis not in (request.x, request.y, request.panel))]
    x = request.x or free.pop()
    return x, request.y or free.pop()


def _grid(variable: Any, where: dict[str, int], x: str, y: str) -> Any:
    part = variable.isel(where)
    part = part.isel({axis: 0 for axis in part.dims if axis not in (x, y)})
    shape = (part.sizes.get(y, 1), part.sizes.get(x, 1))
    return part.transpose(*filter(None, (y, x))).values.reshape(shape)


def _failures(layer: Layer, where: dict[str, int], x: str, y: str) -> dict[Any, list[Any]]:
    """The cells of each combination of (side, outcome, inferred)."""
    outcomes = [_grid(side.outcome, where, x, y) for side in layer.sides.values()]
    inferred = [_grid(view.inferred(side), where, x, y) for side in layer.sides.values()]
    found: dict[Any, list[Any]] = {}
    for cell in numpy.ndindex(outcomes[0].shape):
        state = tuple(
            (i, o[cell], bool(inferred[i][cell])) for i, o in enumerate(outcomes) if o[cell] != "ok"
        )
        if state:
            found.setdefault(state, []).append(cell)
    return found


def _mark_failures(
    page: style.Page, panel: Any, layer: Layer, cells: dict[Any, list[Any]], fills: Any
) -> None:
    names = list(layer.sides)
    for state, places in sorted(cells.items()):
        rows, columns = numpy.array(places).T
        texts = [style.outcome_text(outcome, inferred) for _, outcome, inferred in state]
        if texts == ["skipped"] * len(names):
            panel.patch.set(**SKIPPED)  # It shows wherever nothing is drawn over it.
            page.legend["skipped"] = Patch(**SKIPPED)
            continue
        if len(names) == 1:
            label = texts[0]
            fill = FAULT_FILL if label in ("wrong", "crash", "error") else FILLS[0, 1]
        else:
            label = "; ".join(
                f"{view.short(names[i], 24)}: {text}" for (i, _, _), text in zip(state, texts)
            )
            label = f"both: {texts[0]}" if len(texts) == 2 and texts[0] == texts[1] else label
            fill = FILLS[tuple(side for side, _, _ in state)]
        fills[rows, columns] = to_rgba(fill)
        marks = sorted({(outcome, inferred) for _, outcome, inferred in state})
        for outcome, inferred in marks:
            panel.plot(columns, rows, **style.mark_style(outcome, inferred))
        page.legend[label] = (Patch(facecolor=fill), *(style.mark(*one) for one in marks))


def _label_axis(axis: Any, data: Dataset, name: str) -> None:
    labels = view.labels(data, name, 24) if name else []
    is_size = name not in ("", "case") and data[name].dtype.kind in "if"
    step = math.ceil(len(labels) / (8 if is_size else 24)) or 1
    turn = 90 if axis.axis_name == "x" and sum(map(len, labels[::step])) > 24 else 0
    axis.set_ticks(range(0, len(labels), step), labels[::step], fontsize=8, rotation=turn)
    axis.set_label_text(name)


def _write_numbers(panel: Any, values: Any, layer: Layer, image: Any) -> None:
    for cell in zip(*numpy.nonzero(numpy.isfinite(values))):
        red, green, blue, _ = image.to_rgba(values[cell])
        ink = "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "white"
        number = float(f"{values[cell]:.2g}")
        label = layer.units(number) if layer.units else ""
        panel.text(cell[1], cell[0], label, ha="center", va="center", fontsize=7, color=ink)


def draw_layer(layer: Layer, request: Request) -> style.Page:
    data = next(iter(layer.sides.values()))
    x, y = choose_axes(data, request)
    panels = view.slices(data, view.other_axes(data, request, (x, y)))
    page = style.make_page([title for title, _ in panels], 2.9, 2.8 if y else 1.2)
    for panel, (_, where) in zip(page.panels, panels):
        values = _grid(layer.values, where, x, y).astype(float)
        fills = numpy.zeros((*values.shape, 4))
        _mark_failures(page, panel, layer, _failures(layer, where, x, y), fills)
        all_ok = numpy.all([_grid(s.outcome, where, x, y) == "ok" for s in layer.sides.values()], 0)
        if (blank := all_ok & ~numpy.isfinite(values)).any():
            fills[blank] = to_rgba("#E4DCCB")
            page.legend["ok, without this figure"] = Patch(facecolor="#E4DCCB")
        options = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        panel.imshow(fills, **options)
        image = panel.imshow(values, cmap=layer.colours, norm=layer.norm, **options)
        if layer.doubtful is not None:
            rows, columns = numpy.nonzero(_grid(layer.doubtful, where, x, y))
            (dots,) = panel.plot(
                columns, rows, "D", color="white", markeredgecolor="black", markersize=4
            )
            page.legend |= {"within the spread of the next": dots} if len(rows) else {}
        for doubt, cases in view.doubts(*layer.sides.values()).items():
            rows, columns = numpy.nonzero(_grid(cases, where, x, y))
            right, up = numpy.array(style.doubt_look(doubt)[1]) * 0.33
            (dots,) = panel.plot(columns + right, rows + up, **style.doubt_style(doubt, True))
            page.legend |= {doubt: dots} if len(rows) else {}
        if values.shape[1] <= 6 and values.shape[0] <= 12:
            _write_numbers(panel, values, layer, image)
        _label_axis(panel.xaxis, data, x)
        _label_axis(panel.yaxis, data, y)
    page.legend = dict(sorted(page.legend.items()))
    if layer.units is not None:
        bar = page.figure.colorbar(image, ax=page.panels, label=layer.label, aspect=30, shrink=0.9)
        style.label_ticks(bar.ax.yaxis, layer.units)
    return page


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


def ratio_map(data: Dataset, request: Request) -> Figure:
    name, sides = request.value or "time_ms", view.find_sides(data, request.ratio, request.over)
    values, note = ratios(sides, name)
    reach = math.exp(numpy.abs(numpy.log(_finite(values))).max(initial=0.2))
    first, second = map(view.short, sides.names)
    label = f"{first} / {second}" + (
        f"\n(above 1x, {second} is faster)" if name == "time_ms" else ""
    )
    layer = _layer_of(sides, values, LogNorm(1 / reach, reach), style.ratio_text, label)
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


def winner_map(data: Dataset, request: Request) -> Figure:
    axis = view.require("axis with several values", request.over or "impl", view.varying(data))
    names = view.values_of(data, axis)
    palette = [colour for colour in style.COLOURS if colour != "#000000"]
    if len(names) > len(palette):
        raise Error(
            f"{axis} has {len(names)} values, and a map tells {len(palette)} apart; use --select"
        )
    times = data.time_ms.fillna(numpy.inf)
    best = times.argmin(axis)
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
        doubtful=(low <= high).sum(axis) > 1,
    )
    page = draw_layer(layer, request)
    page.legend = {view.short(n): Patch(facecolor=c) for n, c in zip(names, palette)} | page.legend
    return page.finish(f"the fastest {axis}", winners)
