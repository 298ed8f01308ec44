"""Failures stand in a strip outside a panel, where no axis gives them a value."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from ksweep._plot import failures, marks
from ksweep._plot.failures import Failure
from ksweep._plot.style import Page

LABEL = "failures"
FONT_SIZE = 8
# In inches.
GAP, ROW, LETTER = 0.08, 0.17, 0.062


def _title(found: Iterable[Failure]) -> str:
    return "has no time" if any(one.state[0] == "pending" for one in found) else "failed"


def _inches_from(panel: Any, corner: tuple[int, int]) -> Any:
    return panel.figure.dpi_scale_trans + ScaledTranslation(*corner, panel.transAxes)


def _add_strip(panel: Any, bounds: Sequence[float], transform: Any, **shared: Any) -> Any:
    strip = panel.inset_axes(bounds, transform=transform, label=LABEL, **shared)
    strip.set_facecolor("#EEEEEE")
    strip.spines[:].set_visible(False)
    strip.tick_params(which="both", length=0, labelbottom=False, labelleft=False)
    return strip


def _add_above(page: Page, panel: Any, rows: int, **shared: Any) -> Any:
    transform = blended_transform_factory(panel.transAxes, _inches_from(panel, (0, 1)))
    strip = _add_strip(panel, (0, GAP, 1, ROW * rows), transform, **shared)
    strip.set_ylim(rows - 0.5, -0.5)
    panel.set_title(panel.get_title(), y=1, pad=72 * (GAP + ROW * rows) + 5)
    page.make_room(height=GAP + ROW * rows)
    return strip


def above(page: Page, panel: Any, found: list[Failure], x: Any) -> None:
    """A row for each owner, in which a letter stands at the `x` of each failure."""
    if not found:
        return
    in_order = sorted(found, key=lambda one: one.colour == failures.BASELINE_COLOUR)
    owners = list(dict.fromkeys(one.owner for one in in_order))
    strip = _add_above(page, panel, len(owners), sharex=panel)
    places: dict[tuple[str, str, marks.State], set[float]] = {}
    for one in found:
        places.setdefault((one.owner, one.colour, one.state), set()).add(x[one.place])
    for (owner, colour, state), own in places.items():
        row = [owners.index(owner)] * len(own)
        strip.plot(sorted(own), row, clip_on=False, **marks.failure_style([state], colour))
        page.legend[marks.failure_text(*state)] = marks.failure_handle([state])
    labels = [f"{own} {_title(f for f in found if f.owner == own)}".strip() for own in owners]
    strip.set_yticks(range(len(owners)), labels)
    strip.tick_params(axis="y", labelleft=True, labelsize=FONT_SIZE)
    page.make_room(width=LETTER * max(map(len, labels)) - 0.7)


def counted_above(page: Page, panel: Any, found: list[Failure]) -> None:
    """For a figure in which a failed case has no place along either axis."""
    if not found:
        return
    lines = textwrap.wrap(f"Not drawn: {failures.describe(found)}", int(page.panel_width / LETTER))
    strip = _add_above(page, panel, len(lines))
    for row, line in enumerate(lines):
        strip.text(0.01, row, line, va="center", fontsize=FONT_SIZE)


def beside(page: Page, panel: Any, rows: dict[float, list[Failure]]) -> None:
    """To the right of a panel whose values run across. `rows` has the failures at each height."""
    texts = {y: failures.describe(found) for y, found in rows.items() if found}
    if not texts:
        return
    title = _title(one for found in rows.values() for one in found)
    width = LETTER * max(map(len, [title, *texts.values()])) + 2 * GAP
    transform = blended_transform_factory(_inches_from(panel, (1, 0)), panel.transAxes)
    strip = _add_strip(panel, (GAP, 0, width, 1), transform, sharey=panel)
    strip.set_title(title, fontsize=FONT_SIZE)
    for y, text in texts.items():
        strip.text(GAP / width, y, text, va="center", fontsize=FONT_SIZE)
    page.make_room(width=GAP + width)
