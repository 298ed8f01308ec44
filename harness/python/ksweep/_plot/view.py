"""What was asked for, and which part of the results it means."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ksweep._flags import text_of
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
    new: str = ""
    speedup: str = ""
    title: str = ""
    size: str = ""


def text(value: Any) -> str:
    lines = text_of(value.item() if hasattr(value, "item") else value).splitlines()
    return "; ".join(filter(None, (" ".join(line.split()) for line in lines)))


def short(value: Any, limit: int = 40) -> str:
    """One that loses its middle or its indents ends in a hash, so that no two look alike."""
    value = value.item() if hasattr(value, "item") else value
    whole, tail = text(value), limit // 3
    mark = f" #{zlib.crc32(str(value).encode(errors='replace')) % 2**16:04x}"
    if len(whole) > limit:
        return f"{whole[: limit - tail - 9]}...{whole[-tail:]}{mark}"
    return whole + mark if re.search(r"\n[ \t]", str(value)) else whole


def columns_of(data: Dataset, axis: str) -> list[str]:
    """What was drawn or listed for each value of an axis."""
    return [name for name, coord in data.coords.items() if coord.dims == (axis,) and name != axis]


def labels(data: Dataset, axis: str, limit: int = 40) -> list[str]:
    """Of an axis's values. A listed case has its name, or else the values in which cases differ."""
    columns = [data[name] for name in columns_of(data, axis)]
    columns = [c for c in columns if len(set(c.values)) > 1] or columns
    shape = [c for c in columns if c.name != "calls"]
    if len(set(zip(*(c.values for c in shape)))) == data.sizes[axis]:
        columns = shape
    if axis != "case" or not columns:
        return [short(value, limit) for value in data[axis].values]
    if {"op", "shapes"} <= set(data.coords):
        calls = zip(data.case.values, data.op.values, data.shapes.values)
        return [
            short(f"{i} {op.removeprefix('aten::')} {shapes}", limit) for i, op, shapes in calls
        ]
    names = [c for c in columns if c.dtype.kind in "OU" and len(set(c.values)) == c.size]
    if names and names[0].name not in ("dtype", "pass", "impl"):
        return [short(value, limit) for value in names[0].values]
    rows = zip(*([f"{c.name}={text(value)}" for value in c.values] for c in columns))
    return [short(" ".join(row), max(limit, 40)) for row in rows]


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
    found, named = [], {axis: labels(data, axis, 28) for axis in axes}
    for places in itertools.product(*(range(data.sizes[axis]) for axis in axes)):
        where = dict(zip(axes, places))
        if (data.outcome.isel(where) != "skipped").any():
            found.append((", ".join(f"{a}={named[a][i]}" for a, i in where.items()), where))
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


def find_axis(
    data: Dataset, over: str, wanted: str, readings: Sequence[tuple[str, ...]], rule: str
) -> tuple[str, Any]:
    """The one axis that has all the values of a reading of `wanted`, and those values."""
    aliases = data.attrs.get("aliases", {})
    axes = [require("axis with several values", over, varying(data))] if over else varying(data)
    fits = [
        (axis, names)
        for axis in axes
        for names in (tuple(aliases.get(name, name) for name in one) for one in readings)
        if set(names) <= set(values_of(data, axis))
    ]
    if len(fits) > 1:
        raise Error(f"'{wanted}' fits {' and '.join(axis for axis, _ in fits)}; choose with --over")
    if not fits:
        known = (f"{axis} has {', '.join(values_of(data, axis)[:12])}" for axis in axes)
        raise Error(f"'{wanted}' must be {rule}: {'; '.join(known) or 'none varies'}")
    return fits[0]


def find_sides(data: Dataset, wanted: str, over: str) -> Sides:
    # A value may hold a slash itself, as a statement can.
    cuts = [(wanted[: m.start()], wanted[m.end() :]) for m in re.finditer("/", wanted)]
    axis, names = find_axis(data, over, wanted, cuts, "A/B for two values of one axis")
    first, second = (data.isel({axis: position(data, axis, name)}, drop=True) for name in names)
    # Where one side does not exist at all, as for a dtype that it lacks, there is no comparison.
    for other in varying(first):
        rest = [dim for dim in first.outcome.dims if dim != other]
        ran = [(side.outcome != "skipped").any(rest) for side in (first, second)]
        both = (ran[0] & ran[1]).values
        if both.any() and other not in sizes(data):
            first, second = first.isel({other: both}), second.isel({other: both})
    return Sides(axis, names, (first, second))


def compared_axis(data: Dataset, request: Request) -> str:
    """The axis whose values the request sets against each other, if it names one."""
    if wanted := request.speedup:
        return find_axis(data, request.over, wanted, [(wanted,)], "a value of an axis")[0]
    if wanted := request.ratio or request.difference:
        return find_sides(data, wanted, request.over).axis
    return request.over


def ours(data: Dataset, name: str) -> str:
    """The name of one of ksweep's columns, which gives way to a user's axis or metric."""
    return f"ksweep:{name}" if f"ksweep:{name}" in data else name


def column(data: Dataset, name: str, absent: Any = None) -> Any:
    return data.data_vars.get(ours(data, name), absent)


def inferred(data: Dataset) -> Any:
    return column(data, "inferred", data.outcome == "")


def _doubts_of_all(sides: Sequence[Dataset]) -> Any:
    """The codes of each case between commas, where every side is ok."""
    timed = functools.reduce(operator.and_, (side.outcome == "ok" for side in sides))
    texts = (column(side, "doubts", side.outcome.where(False, "")) + "," for side in sides)
    return functools.reduce(operator.add, texts).where(timed, "")


def doubts(*sides: Dataset) -> dict[str, Any]:
    """For each doubt, the cases in which all sides are ok and one of them has it.

    The title of a figure has the doubts of the whole run, so those are left out.
    """
    texts = _doubts_of_all(sides)
    shared = {one["code"] for side in sides for one in side.attrs.get("findings", ())}
    with_code: dict[str, list[str]] = {}
    for joined in set(texts.values.flat):
        for code in set(joined.split(",")) - shared - {""}:
            with_code.setdefault(code, []).append(joined)
    return {code: texts.isin(found) for code, found in sorted(with_code.items())}


def as_one(first: Dataset, second: Dataset) -> Dataset:
    """The first, with the second's failures and doubts too."""
    outcome = first.outcome.where(first.outcome != "ok", second.outcome)
    return first.assign(
        {"outcome": outcome, ours(first, "doubts"): _doubts_of_all([first, second])}
    )


def figure_of(data: Dataset, name: str) -> str:
    numeric = [key for key, variable in data.data_vars.items() if variable.dtype.kind in "fib"]
    return require("saved figure", name, numeric)
