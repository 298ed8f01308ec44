"""What all figures share: units, colours, and the page."""

from __future__ import annotations

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from matplotlib import rc_context
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ksweep._home import Error
from ksweep._plot.marks import IN_DOUBT
from ksweep._plot.view import Dataset, Request, short

#: Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442"]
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
    return f"{float(f'{ratio:.3g}'):g}x"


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
    if axis.get_scale() == "log" and 0 < low < 1 < high < 5 * low:  # Those have none just above 1.
        axis.set_major_locator(MaxNLocator(6, steps=(1, 2, 2.5, 5, 10)))
    axis.set_major_formatter(FuncFormatter(lambda number, _: units(number)))
    axis.set_minor_formatter(NullFormatter())


def ink_on(colour: Any) -> str:
    red, green, blue = to_rgb(colour)
    return "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "white"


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


def conditions(data: Dataset) -> str:
    """The axes that have one value, the device and its settings."""
    compared = data.attrs.get("pairing", ())[:1]  # The title names its values.
    axes = [axis for axis in data.outcome.dims if data.sizes[axis] == 1 and axis not in compared]
    fixed = [f"{axis}={short(data[axis][0])}" for axis in axes]
    facts = data.attrs.get("provenance", {})
    device = [facts["device_name"]] if "device_name" in facts else []
    if facts.get("device", "").startswith("cuda") and not data.attrs.get("names_cache"):
        args = data.coords["args"].values.flat if "args" in data.coords else ()
        is_marked = any("reuse_mib=" in str(one) for one in args)
        device.append("caches as in the model" if is_marked else "warm caches")
    if switches := data.attrs.get("switches"):
        device.append(switches)
    return ", ".join([*fixed, *device])


@dataclass
class Page:
    figure: Figure
    panels: list[Any]
    request: Request
    legend: dict[str, Any] = field(default_factory=dict)
    room: tuple[float, float] = (0, 0)  # The inches that each panel needs outside its axes.

    @property
    def panel_width(self) -> float:
        """Roughly, in inches."""
        return float(self.figure.get_figwidth() / self.panels[0].get_gridspec().ncols - 1)

    def make_room(self, width: float = 0, height: float = 0) -> None:
        self.room = (max(self.room[0], width), max(self.room[1], height))

    def _grow(self, width: float, height: float) -> None:
        if not self.request.size:
            wide, high = self.figure.get_size_inches()
            self.figure.set_size_inches(wide + width, high + height)

    def finish(self, title: str, data: Dataset, note: str = "") -> Figure:
        rows, columns = self.panels[0].get_gridspec().get_geometry()
        self._grow(self.room[0] * columns, self.room[1] * rows)
        lines = [
            self.request.title or f"{data.attrs['scenario']}: {title}",
            conditions(data),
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
            labels = sorted(self.legend, key=lambda label: label.startswith(IN_DOUBT))
            columns = max(1, min(len(self.legend), width // (max(map(len, self.legend)) + 6)))
            rows = math.ceil(len(self.legend) / columns)
            self._grow(0, 0.19 * (rows - 1))
            self.figure.legend(
                [self.legend[label] for label in labels],
                labels,
                loc="outside lower center",
                ncols=columns,
                frameon=False,
            )
        return self.figure


def make_page(titles: list[str], width: float, height: float, request: Request) -> Page:
    """Panels of that many inches, unless the request has a size for the whole figure."""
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
    size = inches(request.size) if request.size else size
    figure = StyledFigure(figsize=size, layout="constrained")
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    for panel, title in zip(panels, titles):
        panel.set_title(textwrap.fill(title, int(13 * grow * width)))
    return Page(figure, panels, request)
