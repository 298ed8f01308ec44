"""A tuning's map of winners, with each one's gain over the best single configuration."""

from __future__ import annotations

from collections import Counter
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ksweep._home import Error
from ksweep._plot import failures, marks, style, view
from ksweep._plot.cells import FAILED
from ksweep._plot.view import Dataset, Request

Shape = dict[str, Any]
MOST_CELLS_ALONG = 48
COLOURS = [c for c in style.COLOURS if c != "#000000"] + list(colormaps["tab20b"].colors)  # type: ignore[attr-defined]


def name_of(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={view.short(value, 24)}" for name, value in values.items())


def gain_text(gain: dict[str, Any] | None) -> str:
    if gain is None or gain["tied"]:
        return "tied" if gain else ""
    speedup, width = gain["speedup"], gain["high"] - gain["low"]
    return f"{float(f'{speedup:.{3 if width < 0.1 * speedup else 2}g}'):g}x"


def _chosen_shapes(data: Dataset) -> tuple[list[Shape], list[str]]:
    """Those that --select has left, and the axes along which they differ."""
    tuning = data.attrs["tuning"]
    axes = [axis for axis in data.outcome.dims if axis not in tuning["over"]]
    kept = {axis: set(view.values_of(data, axis)) for axis in axes}
    shapes = [s for s in tuning["shapes"] if all(view.text(s["shape"][a]) in kept[a] for a in axes)]
    return shapes, [axis for axis in axes if data.sizes[axis] > 1]


def _failures_at(data: Dataset, shape: Shape) -> list[marks.State]:
    """Of the candidates at one shape."""
    axes = [axis for axis in data.outcome.dims if axis not in data.attrs["tuning"]["over"]]
    part = data.isel({a: view.position(data, a, view.text(shape["shape"][a])) for a in axes})
    return sorted({one.state for one in failures.find(part, {}, "")})


def _cell_text(tuning: dict[str, Any], shape: Shape) -> str:
    is_single = shape["winner"] == tuning["best_single"]
    text = "-" if is_single else gain_text(shape["over_best_single"])
    if "tritons_pick" in shape:
        is_pick = shape["winner"] == shape["tritons_pick"]
        text = "=" if is_pick else gain_text(shape["over_baseline"])
    return text + "?" * bool(shape["doubts"])


def _note(tuning: dict[str, Any]) -> str:
    if "kernels" in tuning:
        return (
            "A cell has the winner's gain over Triton's own pick, unless that pick was dropped. "
            '"=" means that the winner is the pick, and "?" is a doubt.'
        )
    if not tuning["best_single"]:
        return "No best single configuration is confirmed."
    return (
        f"A cell has the winner's gain over the best single configuration, "
        f"{name_of(tuning['best_single'])}: {tuning['over_best_single']:.2f}x in geometric "
        'mean. "-" is that configuration itself, and "?" is a doubt.'
    )


def winners(data: Dataset, request: Request) -> Figure:
    shapes, axes = _chosen_shapes(data)
    preferred = [data.attrs["settings"]["tuning"]["refine"], *view.sizes(data)[::-1], *axes]
    across = request.x or next((axis for axis in preferred if axis in axes), "")
    if request.x:
        view.require("axis of the shapes", request.x, axes)
    columns = view.values_of(data, across) if across else [""]
    row_of = [name_of({a: s["shape"][a] for a in axes if a != across}) for s in shapes]
    rows = list(dict.fromkeys(row_of))
    if max(len(rows), len(columns)) > MOST_CELLS_ALONG:
        raise Error(f"a map of winners has up to {MOST_CELLS_ALONG} cells each way; use --select")
    wins = Counter(name_of(shape["winner"]) for shape in shapes if shape["winner"])
    colours = dict(zip((name for name, _ in wins.most_common()), COLOURS))

    page = style.make_page([""], max(3.5, 0.36 * len(columns)), max(0.7, 0.28 * len(rows)), request)
    panel = page.panels[0]
    keys: dict[str, Any] = {}
    for shape, row in zip(shapes, row_of):
        x, y = columns.index(view.text(shape["shape"][across])) if across else 0, rows.index(row)
        corner, centred = (x - 0.5, y - 0.5), {"ha": "center", "va": "center", "fontsize": 8}
        if not shape["winner"]:
            panel.add_patch(Rectangle(corner, 1, 1, linewidth=0.5, **FAILED))
            states = _failures_at(data, shape)
            text = marks.letters_of(states) or "none"
            panel.text(x, y, text, weight="bold", backgroundcolor="white", **centred)
            keys["no winner"] = Patch(**FAILED)
            keys |= {marks.failure_text(*one): marks.failure_handle([one]) for one in states}
            continue
        colour = colours.get(name_of(shape["winner"]), "#bbbbbb")
        panel.add_patch(Rectangle(corner, 1, 1, facecolor=colour, edgecolor="white"))
        text = _cell_text(data.attrs["tuning"], shape)
        panel.text(x, y, text, color=style.ink_on(colour), **centred)
    ticks = view.labels(data, across, 24) if across else [""]
    panel.set_xticks(range(len(columns)), ticks, rotation=45 if max(map(len, ticks)) > 6 else 0)
    panel.set_yticks(range(len(rows)), rows)
    panel.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5), xlabel=across)
    page.legend |= {name: Patch(facecolor=colour) for name, colour in colours.items()}
    if len(wins) > len(colours):
        page.legend["another"] = Patch(facecolor="#bbbbbb")
    page.legend |= keys
    return page.finish("the winner at each shape", data, _note(data.attrs["tuning"]))
