"""A failure is marked by a letter and a doubt by an outline, so that neither looks like a point."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

#: An outcome, and whether pruning inferred it.
State = tuple[str, bool]
LETTERS = {
    "oom": "M",
    "timeout": "T",
    "wrong": "W",
    "crash": "C",
    "error": "E",
    "pending": "P",
    "skipped": "S",
}
WORDS = {"oom": "out of memory", "wrong": "wrong answer", "pending": "not run yet"}
IN_DOUBT = "in doubt"
#: The marker of each doubt, and its place in a map's cell.
DOUBT_LOOKS = {
    "unsteady": ("o", (-1, 1)),
    "unchecked": ("s", (1, 1)),
    "contended": (">", (-1, -1)),
    "throttled": ("p", (1, -1)),
    "shared GPU": ("<", (0, 1)),
    "stalls": ("d", (0, -1)),
    "packed inputs": ("h", (-1, 0)),
}


def failure_text(outcome: str, inferred: bool) -> str:
    return WORDS.get(outcome, outcome) + (" (inferred)" if inferred else "")


def letters_of(states: Sequence[State]) -> str:
    """An inferred outcome has a small letter."""
    return "".join(LETTERS[one].lower() if inferred else LETTERS[one] for one, inferred in states)


@functools.cache
def _outline_of(letters: str) -> tuple[Any, float]:
    """As a centred path, with its longer side in points."""
    font = FontProperties(family="DejaVu Sans", weight="bold")
    path = TextPath((0, 0), letters, size=9, prop=font)
    box = path.get_extents()
    centred = Affine2D().translate(-(box.x0 + box.x1) / 2, -(box.y0 + box.y1) / 2)
    outline: Any = path.transformed(centred)
    return outline, 2 * float(abs(outline.vertices).max())


def failure_style(states: Sequence[State], colour: str = "black") -> dict[str, Any]:
    path, size = _outline_of(letters_of(states))
    look = {"marker": path, "markersize": size, "color": colour}
    return look | {"markeredgewidth": 0, "linestyle": "", "snap": False}


def failure_handle(states: Sequence[State], colour: str = "black") -> Line2D:
    return Line2D([], [], **failure_style(states, colour))


def doubt_text(doubt: str) -> str:
    return f"{IN_DOUBT}: {doubt}"


def doubt_look(doubt: str) -> tuple[str, tuple[int, int]]:
    """Doubts without a look of their own share one."""
    return DOUBT_LOOKS.get(doubt, ("P", (1, 0)))


def doubt_style(doubt: str, in_cell: bool = False) -> dict[str, Any]:
    """An outline around a point, or a small mark at the edge of a cell."""
    size, fill = (4.5, "white") if in_cell else (10, "none")
    look = {"marker": doubt_look(doubt)[0], "markersize": size, "markerfacecolor": fill}
    return look | {"markeredgecolor": "#444444", "markeredgewidth": 0.7, "linestyle": ""}
