"""Finds dimensions along which a reference's slices are independent, by trying a few small ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import torch

from ksweep._worker import passes
from ksweep._worker.deviation import share_apart
from ksweep._worker.parking import dense_strides, device_of
from ksweep._worker.pieces import pieces
from ksweep._worker.shelf import Shelf, bytes_in, copy_at_home
from ksweep._worker.slices import Assembly, Cut, Key, Layout, Parts, SliceCall, Slicing, narrowed
from ksweep._worker.tensors import Tensor, holds, is_inexact, is_plain, widest

MOST_TRIALS = 24
#: A unit has about so many elements at least, so that a group which is scaled together fits in one.
UNIT_ELEMENTS = 4096
#: A dimension that has fewer indices than this is cut together with the next, as batch and heads.
FEW_SLICES = 64
USUAL_SLICES = 16
#: Inputs that were scaled further would overflow in float16, or leave little but rounding.
MOST_GAIN = 1e4
#: A slice of so many bytes stays near a CPU's cache, or keeps a GPU busy.
CPU_SLICE_BYTES, GPU_SLICE_BYTES = 2**20, 2**27

#: Sets the reference up for calls on slices of the inputs at these places.
Caller = Callable[[Sequence[int]], AbstractContextManager[SliceCall]]


def _unit_for(size: int, elements: int) -> int:
    """A power of two. `elements` is the number that each index has."""
    return 1 << max(min(UNIT_ELEMENTS // elements, size // 4), 1).bit_length() - 1


def _cuts_along(tensors: list[Tensor], main: Tensor, dim: int, elements: int) -> list[Cut]:
    """Each cuts the largest input, and some of the others that have a dimension of that size."""
    size = main.size(dim)
    related: dict[int, int] = {}
    for place, tensor in enumerate(tensors):
        # The same dimension, the one that broadcasting would match with it, or any other.
        likely = (dim, dim - main.dim() + tensor.dim(), *range(tensor.dim()))
        own = [
            d
            for d in likely
            if is_plain(tensor) and 0 <= d < tensor.dim() and tensor.size(d) == size
        ]
        related |= {place: own[0]} if own else {}
    others = {id(tensors[place]): tensors[place] for place in related if tensors[place] is not main}
    left_whole = [[], [key for key, t in others.items() if t.dim() != main.dim()], list(others)]
    left_whole += [[key] for key in list(others)[:3]]
    chosen = (
        {p: d for p, d in related.items() if id(tensors[p]) not in keys} for keys in left_whole
    )
    distinct = {tuple(dims.items()): dims for dims in chosen}.values()
    return [Cut(dims, size, _unit_for(size, elements // size)) for dims in distinct]


def _could_be_indexed(cut: Cut, tensors: list[Tensor]) -> bool:
    """On a GPU, an index past the end of a slice would end the process."""
    integers = (t for t in tensors if is_plain(t) and t.dtype in (torch.int32, torch.int64))
    on_gpu = (t for t in integers if device_of(t).type != "cpu" and t.numel() > 0)
    return any(cut.unit <= max(int(p.max()) for _, (p,) in pieces(t)) <= cut.size for t in on_gpu)


def _candidates(tensors: list[Tensor]) -> Iterator[tuple[Cut, ...]]:
    main = max(filter(is_plain, tensors), key=torch.numel, default=None)
    dims = (
        [d for d, size in enumerate(main.shape) if size > 1]
        if main is not None and main.numel()
        else []
    )
    if main is not None and len(dims) > 2 and main.size(dims[0]) < FEW_SLICES:
        outer = _cuts_along(tensors, main, dims[0], main.numel())
        inner = _cuts_along(tensors, main, dims[1], main.numel() // main.size(dims[0]))
        yield from itertools.product(outer[:2], inner[:3])
    for dim in dims:
        assert main is not None
        yield from ((cut,) for cut in _cuts_along(tensors, main, dim, main.numel()))


def _layout_of(key: Key, one: Tensor, two: Tensor, cuts: Sequence[Cut]) -> Layout | None:
    """From a part's answers to slices of one unit, and of two, along each cut."""
    dims: list[int | None] = [cut.dims.get(key[1]) for cut in cuts]
    if key[0] == "output":
        doubled = [
            d for d, sizes in enumerate(zip(one.shape, two.shape)) if sizes[1] == 2 * sizes[0] > 0
        ]
        dims = [*doubled, *[None] * len(cuts)][: len(cuts)]
    may_add_up = key[0] != "after" and is_inexact(one) and one.itemsize > 1
    return Layout(tuple(one.shape), tuple(dims)) if may_add_up or None not in dims else None


def _agree(apart: Tensor, together: Tensor, least_share: float) -> bool:
    epsilon = torch.finfo(together.dtype).eps if is_inexact(together) else 0
    return share_apart(apart, together) <= max(least_share, min(1000 * epsilon, 0.03))


class _Trial:
    """Two units along each cut, from the middle of the inputs, run together and apart."""

    def __init__(
        self, tensors: list[Tensor], cuts: tuple[Cut, ...], call: SliceCall, shelf: Shelf
    ) -> None:
        self._tensors, self._cuts, self._call, self._shelf = tensors, cuts, call, shelf
        self._small = tuple(cut._replace(size=2 * cut.unit) for cut in cuts)
        spans = [((cut.size // cut.unit // 2 - 1) * cut.unit, 2 * cut.unit) for cut in cuts]
        self._block = narrowed(tensors, cuts, spans)
        self._seeds: list[Tensor] = []
        self._layouts: dict[Key, Layout] = {}
        # A reference for narrower inputs may do some of its work in float32, whatever it is given.
        is_narrow = any(is_inexact(t) and t.dtype != widest(t) for t in tensors)
        self._least_share = 1e-5 if is_narrow else 1e-11

    def _draw_seeds(self, outputs: Parts) -> list[Tensor]:
        self._seeds = passes.random_gradients(list(outputs.values()), 0)
        return self._seeds

    def _with(self, block: dict[int, Tensor]) -> list[Tensor]:
        return [block.get(place, tensor) for place, tensor in enumerate(self._tensors)]

    def _agrees(self, block: dict[int, Tensor], together: Parts, seeds: list[Tensor]) -> bool:
        apart = Assembly(Slicing(self._small, self._layouts), self._shelf)
        apart.run(self._call, self._with(block), seeds, 2 ** len(self._cuts))
        return all(
            _agree(apart.parts.get(k), part, self._least_share) for k, part in together.items()
        )

    def _shows_coupling(self, factor: float) -> bool:
        """With the last unit of the floating-point inputs multiplied by that factor."""
        block = {
            p: copy_at_home(t, t.dtype, dense_strides(t.shape)) for p, t in self._block.items()
        }
        last = narrowed(self._with(block), self._cuts, [(c.unit, c.unit) for c in self._cuts])
        for tensor in last.values():
            if is_inexact(tensor) and tensor.itemsize > 1:
                tensor.mul_(factor)
        try:
            together = self._call(block, lambda _: [])[0]
            return not self._agrees(
                block, {k: p for k, p in together.items() if k in self._layouts}, []
            )
        except Exception:  # The reference refuses such values.
            return False

    def slicing(self) -> Slicing | None:
        given = self._with(self._block)
        one = self._call(
            narrowed(given, self._cuts, [(0, c.unit) for c in self._cuts]), self._draw_seeds
        )[0]
        two = self._call(self._block, self._draw_seeds)[0]
        two = {
            k: part for k, part in two.items() if k[0] != "after" or not holds(part, given[k[1]])
        }
        for key in (key for key in two if key[0] != "parameter" and key in one):
            if layout := _layout_of(key, one[key], two[key], self._cuts):
                self._layouts[key] = layout
        if not two or not self._agrees(self._block, two, self._seeds):
            return None
        # A coupling may begin at a threshold that only the whole reaches, as in a clip by the norm.
        # A NaN spreads through such arithmetic, and large values take such a branch.
        gain = min(math.prod(cut.size / cut.unit for cut in self._cuts), MOST_GAIN)
        is_coupled = self._shows_coupling(math.nan) or self._shows_coupling(gain)
        return None if is_coupled else Slicing(self._cuts, self._layouts)


def find_slicing(
    tensors: list[Tensor], caller: Caller, shelf: Shelf
) -> tuple[Slicing | None, bool]:
    """Also says whether the reference ran on any slice. Outputs that add up are a second choice."""
    second_choice, ran = None, False
    safe = (
        c for c in _candidates(tensors) if not any(_could_be_indexed(cut, tensors) for cut in c)
    )
    for cuts in itertools.islice(safe, MOST_TRIALS):
        try:
            with caller([place for cut in cuts for place in cut.dims]) as call:
                found, ran = _Trial(tensors, cuts, call, shelf).slicing(), True
        except Exception:  # The reference does not take such slices, or they do not fit.
            continue
        if found and not any(
            k[0] == "output" and None in one.dims for k, one in found.layouts.items()
        ):
            return found, True
        second_choice = second_choice or found
    return second_choice, ran


def usual_count(slicing: Slicing, tensors: list[Tensor], weights: list[Tensor]) -> int:
    """Each slice meets all that is not cut, so there are few if that is large."""
    places = {place for cut in slicing.cuts for place in cut.dims}
    cut = [tensor for place, tensor in enumerate(tensors) if place in places]
    whole = [tensor for place, tensor in enumerate(tensors) if place not in places] + weights
    least_bytes = CPU_SLICE_BYTES if device_of(cut[0]).type == "cpu" else GPU_SLICE_BYTES
    # A slice along an inner dimension touches every page of its tensor.
    is_outer = all(tensors[p].shape[:d].numel() == 1 for p, d in slicing.cuts[0].dims.items())
    count = bytes_in(cut) // max(least_bytes, bytes_in(whole) // 4) if is_outer else 0
    return min(max(count, USUAL_SLICES), slicing.most())
