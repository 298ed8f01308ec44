"""Counts, lists and places, as the sentences of a report give them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ksweep._plot import view

Shape = dict[str, str]
MOST_NAMED = 3


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(words: Iterable[str], last: str = "and") -> str:
    *first, final = words
    return f"{', '.join(first)} {last} {final}" if first else final


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def factors(values: Sequence[float]) -> str:
    low, high = (f"{float(f'{one:.3g}'):g}x" for one in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def shape_text(shape: Shape) -> str:
    return " ".join(f"{axis}={view.short(value)}" for axis, value in shape.items())


def arm_text(axis: str, arm: object) -> str:
    """A number or a switch says nothing without its axis."""
    text = view.short(arm, 80)
    return f"{axis}={text}" if re.fullmatch(r"[-\d.e]*\d|true|false", text) else text


def _rule(some: list[Shape], every: list[Shape]) -> str:
    """The values of one axis that pick out exactly these shapes, if there are such."""
    for axis in some[0]:
        values = dict.fromkeys(shape[axis] for shape in some)
        is_pattern = len(values) < len(some) or len(some[0]) == 1  # Or it is a coincidence.
        if (
            is_pattern
            and len(values) <= 4
            and sum(shape[axis] in values for shape in every) == len(some)
        ):
            return f"{axis} is {listing(map(view.short, values), 'or')}"
    return ""


def where(some: list[Shape], every: list[Shape], noun: str = "shape") -> str:
    """Such as " at 2 of 6 shapes (where n is 64)". It is empty if there is only one shape."""
    if len(some) == len(every):
        return f" at all {counted(len(every), noun)}" if len(every) > 1 else ""
    share = f" at {len(some):,} of {counted(len(every), noun)}"
    if not some[0]:
        return share
    if len(some) > 1 and (rule := _rule(some, every)):
        return f"{share} (where {rule})"
    if len(some) <= MOST_NAMED:
        return f"{share} ({'; '.join(map(shape_text, some))})"
    return f"{share} (such as {shape_text(some[0])})"
