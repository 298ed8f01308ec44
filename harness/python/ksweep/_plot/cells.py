"""The cells of a map: a colour where there is a value, and hatching where there is none."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from ksweep._home import Error
from ksweep._plot import marks, style, view
from ksweep._plot.view import Dataset, Request

#: No colour of a scale has a pattern.
FAILED: dict[str, Any] = {"facecolor": "white", "edgecolor": "#AAAAAA", "hatch": "xxxx"}
SKIPPED: dict[str, Any] = {"facecolor": "white", "edgecolor": "#DDDDDD", "hatch": "////"}
BLANK: dict[str, Any] = {"facecolor": "white", "edgecolor": "#AAAAAA", "hatch": "..."}
#: Under the hatching, if only one of two sides failed. A map of two sides runs from red to blue.
TINTS = {(0,): "#FBF3A0", (1,): "#C4EBC0"}
#: A map of no more columns and rows than this has room for text in its cells.
ROOMY = (6, 12)
Cells = list[tuple[int, ...]]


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
    #: In a map of winners, the cases and the colour of each arm. Their failures are marked in
    #: the place of those of `sides`.
    rivals: dict[str, tuple[Dataset, str]] = field(default_factory=dict)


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


def _failures(sides: list[Dataset], grid: Callable[[Any], Any]) -> dict[Any, Cells]:
    """The cells of each combination of (side, (outcome, inferred))."""
    outcomes = [grid(side.outcome) for side in sides]
    inferred = [grid(view.inferred(side)) for side in sides]
    found: dict[Any, Cells] = {}
    for cell in numpy.ndindex(outcomes[0].shape):
        failed = tuple(
            (i, (own[cell], bool(inferred[i][cell])))
            for i, own in enumerate(outcomes)
            if own[cell] != "ok"
        )
        if failed:
            found.setdefault(failed, []).append(cell)
    return dict(sorted(found.items()))


def _hatch(panel: Any, cells: Any, look: dict[str, Any]) -> None:
    corners = numpy.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
    squares = numpy.array(cells)[:, None, ::-1] + corners
    panel.add_collection(PolyCollection(squares, linewidth=0.5, **look), autolim=False)


def _write_letters(panel: Any, x: Any, y: Any, look: dict[str, Any], ground: str) -> None:
    """On a plain disc, since hatching would hide them."""
    panel.plot(x, y, "o", color=ground, markersize=look["markersize"] + 4, markeredgewidth=0)
    panel.plot(x, y, **look)


def _mark_failures(page: style.Page, panel: Any, layer: Layer, grid: Callable[[Any], Any]) -> None:
    names = [view.short(name, 40) for name in layer.sides]
    for failed, cells in _failures(list(layer.sides.values()), grid).items():
        sides, states = zip(*failed)
        texts = [marks.failure_text(*state) for state in states]
        if texts == ["skipped"] * len(names):
            panel.patch.set(**SKIPPED)  # It shows wherever nothing is drawn over it.
            page.legend["skipped"] = Patch(**SKIPPED)
            continue
        look: dict[str, Any] = FAILED | (
            {"facecolor": TINTS.get(sides, "white")} if len(names) > 1 else {}
        )
        _hatch(panel, cells, look)
        if layer.rivals:
            page.legend["no winner"] = Patch(**look)
            continue
        label = "; ".join(f"{names[i]}: {text}".removeprefix(": ") for i, text in zip(sides, texts))
        if len(states) == 2 and states[0] == states[1]:
            label, states = f"both: {texts[0]}", states[:1]
        rows, columns = numpy.array(cells).T
        _write_letters(panel, columns, rows, marks.failure_style(states), look["facecolor"])
        page.legend[label] = (Patch(**look), marks.failure_handle(states))


def _mark_rivals(page: style.Page, panel: Any, layer: Layer, grid: Callable[[Any], Any]) -> None:
    """A letter in the colour of each arm that failed, even where another arm won."""
    for draw, count in zip((panel.axhline, panel.axvline), panel.images[0].get_size()):
        for border in range(1, count):
            draw(border - 0.5, color="white", linewidth=0.5)
    names, rivals = list(layer.rivals), list(layer.rivals.values())
    for failed, cells in _failures([data for data, _ in rivals], grid).items():
        failed = [(i, state) for i, state in failed if state[0] != "skipped"]
        rows, columns = numpy.array(cells).T
        for place, (i, state) in enumerate(failed):
            colour, shift = rivals[i][1], (place + 1) / (len(failed) + 1) - 0.5
            look = marks.failure_style([state], colour)
            _write_letters(panel, columns + shift, rows - 0.12, look, "white")
            label = f"{view.short(names[i], 24)}: {marks.failure_text(*state)}"
            page.legend[label] = marks.failure_handle([state], colour)


def _mark_doubts(page: style.Page, panel: Any, layer: Layer, grid: Callable[[Any], Any]) -> None:
    if layer.doubtful is not None:
        rows, columns = numpy.nonzero(grid(layer.doubtful))
        look = {"color": "white", "markeredgecolor": "black", "markersize": 4}
        (dots,) = panel.plot(columns, rows + 0.15, "D", **look)
        page.legend |= {"within the spread of the next": dots} if len(rows) else {}
    doubts = view.doubts(*layer.sides.values())
    for rival, _ in layer.rivals.values():  # A loser's time may be what is wrong.
        for doubt, cases in view.doubts(rival).items():
            doubts[doubt] = cases | doubts.get(doubt, False)
    for doubt, cases in doubts.items():
        rows, columns = numpy.nonzero(grid(cases))
        right, up = numpy.array(marks.doubt_look(doubt)[1]) * 0.33
        (dots,) = panel.plot(columns + right, rows + up, **marks.doubt_style(doubt, True))
        page.legend |= {marks.doubt_text(doubt): dots} if len(rows) else {}


def _label_axis(axis: Any, data: Dataset, name: str) -> None:
    labels = view.labels(data, name, 24) if name else []
    is_size = name not in ("", "case") and data[name].dtype.kind in "if"
    step = math.ceil(len(labels) / (8 if is_size else 24)) or 1
    turn = 90 if axis.axis_name == "x" and sum(map(len, labels[::step])) > 24 else 0
    axis.set_ticks(range(0, len(labels), step), labels[::step], fontsize=8, rotation=turn)
    axis.set_label_text(name)


def _write_numbers(panel: Any, values: Any, layer: Layer, image: Any) -> None:
    for cell in zip(*numpy.nonzero(numpy.isfinite(values))):
        ink = style.ink_on(image.to_rgba(values[cell]))
        number = float(f"{values[cell]:.2g}")
        label = layer.units(number) if layer.units else ""
        panel.text(cell[1], cell[0], label, ha="center", va="center", fontsize=7, color=ink)


def draw_layer(layer: Layer, request: Request) -> style.Page:
    data = next(iter(layer.sides.values()))
    x, y = choose_axes(data, request)
    panels = view.slices(data, view.other_axes(data, request, (x, y)))
    page = style.make_page([title for title, _ in panels], 2.9, 2.8 if y else 1.2, request)
    for panel, (_, where) in zip(page.panels, panels):
        grid = functools.partial(_grid, where=where, x=x, y=y)
        values = grid(layer.values).astype(float)
        options = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        image = panel.imshow(values, cmap=layer.colours, norm=layer.norm, **options)
        panel.autoscale(False)
        _mark_failures(page, panel, layer, grid)
        if layer.rivals:
            _mark_rivals(page, panel, layer, grid)
        all_ok = numpy.all([grid(side.outcome) == "ok" for side in layer.sides.values()], 0)
        if (blank := all_ok & ~numpy.isfinite(values)).any():
            _hatch(panel, numpy.argwhere(blank), BLANK)
            page.legend["ok, without this figure"] = Patch(**BLANK)
        _mark_doubts(page, panel, layer, grid)
        if values.shape[1] <= ROOMY[0] and values.shape[0] <= ROOMY[1]:
            _write_numbers(panel, values, layer, image)
        _label_axis(panel.xaxis, data, x)
        _label_axis(panel.yaxis, data, y)
    page.legend = dict(sorted(page.legend.items()))
    if layer.units is not None:
        bar = page.figure.colorbar(image, ax=page.panels, label=layer.label, aspect=30, shrink=0.9)
        style.label_ticks(bar.ax.yaxis, layer.units)
    return page
