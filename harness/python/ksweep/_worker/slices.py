"""Puts a reference's answer together from its answers to slices of the inputs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch

from ksweep._worker.parking import device_of
from ksweep._worker.pieces import copy_into, fill
from ksweep._worker.shelf import Shelf
from ksweep._worker.tensors import Tensor

#: A part of an answer: "output", "after" or "gradient" with a place, or "parameter" with an id.
Key = tuple[str, int]
Parts = dict[Key, Tensor]
#: The first index and the length of a slice, along each cut.
Spans = Sequence[tuple[int, int]]
#: Gives, for a slice's floating-point outputs, the gradients from which backward starts.
SliceSeeder = Callable[[Parts], list[Tensor]]
#: Calls the reference on a slice of the inputs at some places. Also gives its time in nanoseconds.
SliceCall = Callable[[dict[int, Tensor], SliceSeeder], tuple[Parts, int]]


class Cut(NamedTuple):
    """One dimension of the work, such as its batch."""

    dims: dict[int, int]  # For the place of each input that has it, which of its dimensions it is.
    size: int
    unit: int  # A slice's length is a multiple of this, but for the last one's.


def narrowed(tensors: list[Tensor], cuts: Sequence[Cut], spans: Spans) -> dict[int, Tensor]:
    """The slices of the inputs that are cut, by their places."""
    found: dict[int, Tensor] = {}
    for cut, span in zip(cuts, spans):
        for place, dim in cut.dims.items():
            found[place] = found.get(place, tensors[place].detach()).narrow(dim, *span)
    return found


class Layout(NamedTuple):
    """How a part's slices lie in it."""

    unit_shape: tuple[int, ...]  # For a slice of one unit along each cut.
    #: Its dimension along each cut. None where the slices add up, as in a weight's gradient.
    dims: tuple[int | None, ...]


@dataclass(frozen=True)
class Slicing:
    cuts: tuple[Cut, ...]
    layouts: dict[Key, Layout]  # Of all parts but the parameters' gradients, which add up.

    def most(self) -> int:
        return math.prod(cut.size // cut.unit for cut in self.cuts)

    def spans(self, count: int) -> Iterator[Spans]:
        """Of about so many slices."""
        along = []
        for cut in self.cuts:
            units = -(-cut.size // cut.unit)
            own = min(count, units)
            length, count = -(-units // own) * cut.unit, -(-count // own)
            along.append([(at, min(length, cut.size - at)) for at in range(0, cut.size, length)])
        return itertools.product(*along)

    def whole_shape(self, layout: Layout) -> tuple[int, ...]:
        shape = list(layout.unit_shape)
        for cut, dim in zip(self.cuts, layout.dims):
            if dim is not None:
                shape[dim] = shape[dim] * cut.size // cut.unit
        return tuple(shape)

    def window(self, whole: Tensor, layout: Layout, spans: Spans) -> Tensor:
        """Where a slice lies in a part."""
        for cut, dim, span in zip(self.cuts, layout.dims, spans):
            if dim is not None:
                whole = whole.narrow(dim, *(n * layout.unit_shape[dim] // cut.unit for n in span))
        return whole


class Assembly:
    """The parts of one answer, as its slices come in."""

    def __init__(self, slicing: Slicing, shelf: Shelf, in_16_bits: Sequence[Key] = ()) -> None:
        """The workload has the parts `in_16_bits` so. Float32 is then enough to store them."""
        self._slicing, self._shelf, self._in_16_bits = slicing, shelf, in_16_bits
        self.parts: Parts = {}

    def _add(self, key: Key, part: Tensor, spans: Spans) -> None:
        is_parameter = key[0] == "parameter"
        layout = (
            Layout(part.shape, (None,) * len(spans)) if is_parameter else self._slicing.layouts[key]
        )
        adds_up = None in layout.dims
        if key not in self.parts:
            dtype = torch.promote_types(part.dtype, torch.float32) if adds_up else part.dtype
            if dtype == torch.float64 and not adds_up and key in self._in_16_bits:
                dtype = torch.float32
            self.parts[key] = self._shelf.zeros(
                self._slicing.whole_shape(layout), dtype, device_of(part)
            )
        window = self._slicing.window(self.parts[key], layout, spans)
        if adds_up and window.shape == part.shape:
            fill(window, torch.add, window, part)
        else:
            copy_into(window, part)

    def _seeds(self, wholes: list[Tensor], spans: Spans, outputs: Parts) -> list[Tensor]:
        """None if the workload's outputs, to which the seeds belong, have other shapes."""
        layouts = [self._slicing.layouts[key] for key in outputs]
        if [self._slicing.whole_shape(one) for one in layouts] != [seed.shape for seed in wholes]:
            return []
        return [self._slicing.window(*pair, spans) for pair in zip(wholes, layouts)]

    def run(
        self,
        call: SliceCall,
        tensors: list[Tensor],
        seeds: list[Tensor],
        count: int,
        limit_ns: int = 0,
    ) -> bool:
        """False if it gave up, since the calls would take longer than a limit that is not zero."""
        slicing, spent = self._slicing, 0
        all_spans = list(slicing.spans(count))
        for number, spans in enumerate(all_spans):
            given = narrowed(tensors, slicing.cuts, spans)
            parts, elapsed = call(given, partial(self._seeds, seeds, spans))
            for key in [key for key in parts if key[0] == "parameter" or key in slicing.layouts]:
                self._add(key, parts[key], spans)
            del parts
            spent += elapsed if number else 0  # The first may have loaded or compiled a kernel.
            # A quarter of the limit is risked, so that one slow slice decides nothing.
            if 0 < limit_ns < 4 * spent and spent * len(all_spans) > limit_ns * number:
                return False
        return True
