"""What was asked for, and which part of the results it means."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ksweep._home import Error

Dataset = Any
MOST_PANELS = 64


@dataclass
class Request:
    path: str
    output: str
    kind: str = ""
    value: str = ""
    x: str = ""
    y: str = ""
    panel: str = ""
    ratio: str = ""
    difference: str = ""
    over: str = ""
    select: str = ""


def text(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    return str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())


def short(value: Any, limit: int = 40) -> str:
    whole = text(value)
    return whole if len(whole) <= limit else whole[: limit - 3] + "..."


def require(what: str, name: str, known: Iterable[Any]) -> str:
    names = [text(item) for item in known]
    if name not in names:
        listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
        raise Error(f"there is no {what} '{name}'; choose from {listed or 'none'}")
    return name


def values_of(data: Dataset, axis: str) -> list[str]:
    return [text(value) for value in data[axis].values]


def position(data: Dataset, axis: str, value: str) -> int:
    value = data.attrs.get("aliases", {}).get(value, value)
    return values_of(data, axis).index(require(axis, value, data[axis].values))


def select(data: Dataset, selection: str) -> Dataset:
    """Keeps the values in "impl=aten,b=1,2", and orders each size."""
    for part in filter(None, re.split(r",(?=\s*\w+=)", selection)):
        axis, equals, values = (word.strip() for word in part.partition("="))
        if not equals:
            raise Error(f"--select '{selection}' must be NAME=VALUE pairs between commas")
        require("axis", axis, data.outcome.dims)
        wanted = [values] if values in values_of(data, axis) else values.split(",")
        data = data.isel({axis: sorted({position(data, axis, v.strip()) for v in wanted})})
    return data.sortby(sizes(data)) if sizes(data) else data


def varying(data: Dataset) -> list[str]:
    return [axis for axis in data.outcome.dims if data.sizes[axis] > 1]


def numbered(data: Dataset) -> str:
    """The axis of a fuzzed or listed run."""
    return next((axis for axis in ("draw", "case") if axis in data.dims), "")


def sizes(data: Dataset) -> list[str]:
    """The axes that vary by number. Those that make the best panels come first."""
    found = [a for a in varying(data) if data[a].dtype.kind in "if" and a != numbered(data)]
    if {"d", "r"} <= set(found):
        found.sort(key=lambda axis: {"d": 1, "r": 2}.get(axis, 0))
    return sorted(found, key=lambda axis: axis not in ("threads", "b", "batch"))


def slices(data: Dataset, axes: list[str]) -> list[tuple[str, dict[str, int]]]:
    """Each combination of these axes in which something ran, with its label."""
    if math.prod(data.sizes[axis] for axis in axes) > 16 * MOST_PANELS:
        raise too_many(data, axes)
    found = []
    for places in itertools.product(*(range(data.sizes[axis]) for axis in axes)):
        where = dict(zip(axes, places))
        if (data.outcome.isel(where) != "skipped").any():
            found.append(
                (", ".join(f"{a}={short(data[a][i], 28)}" for a, i in where.items()), where)
            )
    if len(found) > MOST_PANELS:
        raise too_many(data, axes)
    return found or [("", dict.fromkeys(axes, 0))]


def too_many(data: Dataset, axes: list[str]) -> Error:
    counts = " x ".join(f"{data.sizes[axis]} of {axis}" for axis in axes)
    return Error(f"{counts} is more than {MOST_PANELS} panels or lines; narrow it with --select")


def other_axes(data: Dataset, request: Request, used: Iterable[str]) -> list[str]:
    """What is left to vary from panel to panel, with --panel innermost."""
    rest = [axis for axis in varying(data) if axis not in set(used)]
    return sorted(rest, key=lambda axis: axis == request.panel)


@dataclass
class Sides:
    """The two values of an axis that a ratio or a difference sets against each other."""

    axis: str
    names: tuple[str, str]
    data: tuple[Dataset, Dataset]


def find_sides(data: Dataset, wanted: str, over: str) -> Sides:
    aliases = data.attrs.get("aliases", {})
    axes = [require("axis", over, data.outcome.dims)] if over else varying(data)
    # A value may hold a slash itself, as a statement can.
    cuts = [(wanted[: m.start()], wanted[m.end() :]) for m in re.finditer("/", wanted)]
    fits = [
        (axis, names)
        for axis in axes
        for names in ((aliases.get(a, a), aliases.get(b, b)) for a, b in cuts)
        if set(names) <= set(values_of(data, axis))
    ]
    if len(fits) > 1:
        raise Error(f"'{wanted}' fits {' and '.join(axis for axis, _ in fits)}; choose with --over")
    if not fits:
        known = "; ".join(f"{axis} has {', '.join(values_of(data, axis)[:12])}" for axis in axes)
        raise Error(f"'{wanted}' must be A/B for two values of one axis: {known or 'none varies'}")
    axis, names = fits[0]
    first, second = (data.isel({axis: position(data, axis, name)}, drop=True) for name in names)
    # Where one side does not exist at all, as for a dtype that it lacks, there is no comparison.
    for other in varying(first):
        rest = [dim for dim in first.outcome.dims if dim != other]
        both = (
            (first.outcome != "skipped").any(rest) & (second.outcome != "skipped").any(rest)
        ).values
        if both.any() and other not in sizes(data):
            first, second = first.isel({other: both}), second.isel({other: both})
    return Sides(axis, names, (first, second))


def figure_of(data: Dataset, name: str) -> str:
    numeric = [key for key, variable in data.data_vars.items() if variable.dtype.kind in "fib"]
    return require("saved figure", name, numeric)
