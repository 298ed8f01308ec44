"""What all figures share: units, colours, the marks of outcomes, and the page."""

from __future__ import annotations

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ksweep._home import Error
from ksweep._plot.view import Dataset, short

#: Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442"]
#: An outcome is told by its shape, so it needs no colour.
MARKS = {"oom": "x", "timeout": "o", "wrong": "*", "crash": "v", "error": "^", "pending": "_"}
DOUBT_LOOKS = {
    "unsteady": ("o", (-1, 1)),
    "unchecked": ("s", (1, 1)),
    "contended": (">", (-1, -1)),
    "throttled": ("p", (1, -1)),
    "shared GPU": ("<", (0, 1)),
    "stalls": ("d", (0, -1)),
    "packed inputs": ("h", (-1, 0)),
}
SETTINGS = {
    "text.parse_math": False,  # Users' labels stay text.
    "font.size": 9,
    "hatch.linewidth": 0.5,
    "axes.titlesize": 9,
    "savefig.dpi": 130,
    "axes.formatter.use_mathtext": False,
}
SPEEDUP = "speed-up"
TITLES = {
    "time_ms": "median time",
    "flops_per_s": "FLOP/s",
    "bytes_per_s": "bytes/s",
    "peak_bytes": "peak memory",
}


def inches(size: str) -> tuple[float, float]:
    try:
        width, height = map(float, size.lower().replace(",", "x").split("x"))
    except ValueError:
        width = height = math.nan
    if not (2 <= width <= 50 and 2 <= height <= 50):
        raise Error(
            f"--size '{size}' must be a width and a height in inches, each from 2 to 50, "
            "such as 8x4.5"
        )
    return width, height


def _scaled(number: float, units: dict[str, float], digits: int = 3) -> str:
    fitting = (unit for unit, size in units.items() if abs(number) >= size * 0.9995)
    unit = next(fitting, list(units)[-1])
    return f"{float(f'{number / units[unit]:.{digits}g}'):g} {unit}".strip()


def time_text(milliseconds: float, digits: int = 3) -> str:
    return _scaled(milliseconds, {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}, digits)


def count_text(number: float) -> str:
    return _scaled(number, {"P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "": 1})


def ratio_text(ratio: float) -> str:
    return f"{float(f'{ratio:.3g}'):g}x" if ratio > 0.11 else f"1/{float(f'{1 / ratio:.3g}'):g}x"


def units_of(name: str) -> Callable[[float], str]:
    if name.startswith(SPEEDUP):
        return ratio_text
    if name.endswith("_ms"):
        return time_text
    if name.endswith("_bytes"):
        return lambda number: count_text(number) + ("B" if number >= 999.5 else " B")
    if name.endswith("_per_s"):
        return count_text
    if name.endswith(("_share", "_occupancy", "_throughput")):
        return lambda share: f"{100 * share:.3g}%"
    return lambda number: f"{number:.3g}"


def label_ticks(axis: Any, units: Callable[[float], str]) -> None:
    """In plain text, and with enough ticks where a logarithmic axis spans little."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log" and high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 4 * low else range(1, 10)))
    axis.set_major_formatter(FuncFormatter(lambda number, _: units(number)))
    axis.set_minor_formatter(NullFormatter())


def _marks(marker: str, size: float, fill: str, edge: str, width: float) -> dict[str, Any]:
    outline = {"markeredgecolor": edge, "markeredgewidth": width, "linestyle": ""}
    return {"marker": marker, "markersize": size, "markerfacecolor": fill} | outline


def mark_style(outcome: str, inferred: bool, colour: str = "black") -> dict[str, Any]:
    size, width = (3.3, 0.6) if inferred else (6, 1)
    fill = "none" if outcome == "timeout" else colour
    return _marks(MARKS.get(outcome, "4"), size, fill, colour, width)


def mark(outcome: str, inferred: bool) -> Line2D:
    return Line2D([], [], **mark_style(outcome, inferred))


def doubt_look(doubt: str) -> tuple[str, tuple[int, int]]:
    """Its marker and its place in a cell. Doubts without a look of their own share the last."""
    return DOUBT_LOOKS.get(doubt, ("P", (1, 0)))


def doubt_style(doubt: str, in_cell: bool = False) -> dict[str, Any]:
    """An outline around a point, or a small mark at the edge of a cell."""
    size, fill = (3.5, "white") if in_cell else (9, "none")
    return _marks(doubt_look(doubt)[0], size, fill, "#555555", 0.6)


def outcome_text(outcome: str, inferred: bool) -> str:
    return f"{outcome} (inferred)" if inferred else outcome


@contextlib.contextmanager
def applied() -> Iterator[None]:
    with rc_context(SETTINGS), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of empty panels, and of glyphs that the font lacks.
        yield


class StyledFigure(Figure):
    """It keeps its settings wherever it is saved, and shows in a notebook without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with applied():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return to_png(self)


def to_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()


@dataclass
class Page:
    figure: Figure
    panels: list[Any]
    legend: dict[str, Any]

    def finish(self, title: str, data: Dataset, note: str = "") -> Figure:
        fixed = [f"{a}={short(data[a][0])}" for a in data.outcome.dims if data.sizes[a] == 1]
        facts = data.attrs.get("provenance", {})
        device = [facts["device_name"]] if "device_name" in facts else []
        if facts.get("device", "").startswith("cuda") and not data.attrs.get("names_cache"):
            args = data.coords["args"].values.flat if "args" in data.coords else ()
            is_marked = any("reuse_mib=" in str(one) for one in args)
            device.append("caches as in the model" if is_marked else "warm caches")
        if switches := data.attrs.get("switches"):
            device.append(switches)
        lines = [
            f"{data.attrs['scenario']}: {title}",
            ", ".join([*fixed, *device]),
            note,
            data.attrs.get("note"),
            *(
                f"{one['text'][:1].upper()}{one['text'][1:]}."
                for one in data.attrs.get("findings", ())
            ),
        ]
        width = int(13 * self.figure.get_figwidth())
        self.figure.suptitle(
            "\n".join(textwrap.fill(line, width) for line in lines if line), fontsize=10
        )
        if self.legend:
            columns = max(1, min(len(self.legend), width // (max(map(len, self.legend)) + 6)))
            rows = math.ceil(len(self.legend) / columns)
            self.figure.set_figheight(self.figure.get_figheight() + 0.19 * (rows - 1))
            self.figure.legend(
                list(self.legend.values()),
                list(self.legend),
                loc="outside lower center",
                ncols=columns,
                frameon=False,
            )
        return self.figure


def make_page(titles: list[str], width: float, height: float) -> Page:
    """Panels of that many inches, with the same axes."""
    columns = len(titles) if len(titles) <= 3 else math.ceil(math.sqrt(len(titles)))
    # Where two axes make the panels, a row has one value of the outer.
    inner = len({title.rpartition(", ")[2] for title in titles})
    if (
        1 < inner <= 6
        and len(titles) % inner == 0
        and len(titles) <= 6 * inner
        and "," in titles[0]
    ):
        columns = inner
    rows = math.ceil(len(titles) / columns)
    grow = 1.5 if len(titles) == 1 else 1
    size = (max(6.5, grow * width * columns + 1.6), grow * height * rows + 1.5)
    figure = StyledFigure(figsize=size, layout="constrained")
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    for panel, title in zip(panels, titles):
        panel.set_title(textwrap.fill(title, int(13 * grow * width)))
    return Page(figure, panels, {})
