"""The size of a drawn or listed case, which is what a figure has along its x axis."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy

from ksweep._plot import view
from ksweep._plot.view import Dataset

#: How often a model makes a call is a weight, and says nothing about the call's size.
WEIGHT = "calls"


def _columns(data: Dataset, axis: str) -> list[str]:
    return [name for name in view.columns_of(data, axis) if name != WEIGHT]


def numbers(data: Dataset, axis: str) -> list[str]:
    return [name for name in _columns(data, axis) if data[name].dtype.kind in "if"]


def _varying(data: Dataset) -> list[str]:
    return [name for name in _columns(data, "case") if len(set(data[name].values)) > 1]


def differ_only_in_size(data: Dataset) -> bool:
    """Listed cases that also have names, or other text, are better shown in a row each."""
    names = _varying(data)
    return bool(names) and set(names) <= set(numbers(data, "case"))


def along_a_size(data: Dataset, wanted: str) -> Dataset:
    """Puts a size in the place of the axis `case`, if that size differs in every listed case."""
    fit = [n for n in numbers(data, "case") if len(set(data[n].values)) == data[n].size]
    if not fit:
        return data
    size = wanted if wanted in fit else fit[0]
    others = [name for name in view.columns_of(data, "case") if name != size]
    return data.swap_dims(case=size).drop_vars(["case", *others]).sortby(size)


def along_its_only_size(data: Dataset) -> Dataset:
    names = _varying(data)
    is_one = len(names) == 1 and differ_only_in_size(data)
    if is_one and len(set(data[names[0]].values)) == data.sizes["case"]:
        return along_a_size(data, names[0])
    return data


def _elements(shapes: Any) -> float:
    """Of the tensors in a text such as "8x64 64x16"."""
    found = re.findall(r"\d+(?:x\d+)*", str(shapes))
    return float(sum(math.prod(map(int, shape.split("x"))) for shape in found) or 1)


def size_of(data: Dataset, axis: str) -> tuple[Any, str]:
    """The elements of each case's tensors, or else the product of its numbers, and a label."""
    if shapes := [n for n in _columns(data, axis) if n.endswith("_shape") or n == "shapes"]:
        return numpy.sum([list(map(_elements, data[n].values)) for n in shapes], 0), "elements"
    if not (names := numbers(data, axis)):
        return data[axis].values, axis
    return numpy.prod([data[name].values.astype(float) for name in names], 0), " x ".join(names)
