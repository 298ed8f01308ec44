"""Indices and signs, in which right answers may differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from ksweep._worker.pieces import SumsAlong, broadcast_piece, pieces, working_device
from ksweep._worker.shelf import Shelf
from ksweep._worker.tensors import Tensor, is_inexact, widest


def _layouts(table: Tensor, indices: Tensor) -> Iterator[tuple[Tensor, int, list[int]]]:
    """Each way in which `gather` could apply them: a table, a dimension, and their shape."""
    shape = list(indices.shape)
    for dim in range(table.dim()):
        before, after = list(table.shape[:dim]), list(table.shape[dim + 1 :])
        if shape[:dim] != before:
            continue
        if shape[dim:] == after or (len(shape) == table.dim() and shape[dim + 1 :] == after):
            yield table, dim, [*before, -1, *after]
        if after:  # Places in the last dimensions together, as pooling gives.
            yield table.flatten(dim), dim, [*before, -1]


def _is_selection(picked: Tensor, table: Tensor, dim: int, outputs: list[Tensor]) -> bool:
    """Whether these values are also returned, or are the largest or the smallest in order."""
    returned = [o for o in outputs if not o.is_complex() and o.numel() == picked.numel()]
    wide = picked.double()
    if any(torch.equal(o.detach().reshape(picked.shape).to(wide), wide) for o in returned):
        return True
    count = picked.size(dim)
    extremes = (table.topk(count, dim, largest).values for largest in (True, False))
    if count == 1:  # topk would copy each whole row.
        extremes = (reduce(dim, keepdim=True) for reduce in (table.amax, table.amin))
    return count <= table.size(dim) and any(torch.equal(picked, values) for values in extremes)


def _repeated(indices: Tensor, dim: int) -> Tensor:
    ordered, order = indices.sort(dim=dim, stable=True)
    later = order.narrow(dim, 1, indices.size(dim) - 1)
    return torch.zeros_like(indices, dtype=torch.bool).scatter_(
        dim, later, ordered.diff(1, dim) == 0
    )


def selected_values(
    actual: Any, expected: Any, inputs: list[Tensor], outputs: list[Tensor]
) -> tuple[Tensor, Tensor] | None:
    """What each selects from the input that `expected` selects from, if there is one."""
    for indices in (actual, expected):
        if getattr(indices, "dtype", None) not in (torch.int32, torch.int64):
            return None
    if actual.shape != expected.shape or expected.numel() == 0 or expected.min() < 0:
        return None
    for source in inputs:
        if source.is_complex() or source.layout != torch.strided:
            continue
        # It stays where it is, since a wider copy of a large input would not fit.
        lacks_operators = source.itemsize == 1 or (
            not is_inexact(source) and not source.is_signed()
        )
        usable = source.detach().double() if lacks_operators else source.detach()
        for table, dim, shape in _layouts(usable, expected):
            got, want = (i.to(table.device, torch.int64).reshape(shape) for i in (actual, expected))
            if want.max() >= table.size(dim):
                continue
            picked = table.gather(dim, want)
            if not _is_selection(picked, table, dim, [o for o in outputs if o is not expected]):
                continue
            possible = got.clamp(0, table.size(dim) - 1)
            invalid = possible != got
            if not _repeated(want, dim).any():
                invalid |= _repeated(got, dim)
            found = table.gather(dim, possible).double().masked_fill_(invalid, math.nan)
            return found.reshape(actual.shape), picked.double().reshape(actual.shape)
    return None


def _are_orthonormal(expected: Tensor, dim: int, squares: Tensor, within: float) -> bool:
    """Of its vectors along `dim`, whose squared norms are given. Only neighbours are compared."""
    if not ((squares.sqrt() - 1).abs() < within).all():
        return False
    vectors = expected if dim == -1 else expected.mT
    products = SumsAlong(vectors[..., 1:, :].shape, [vectors.dim() - 1])
    for index, (one, other) in pieces(vectors[..., 1:, :], vectors[..., :-1, :]):
        products.add(index, one.to(widest(one)) * other.to(widest(one)).conj())
    return bool((products.sums.abs() < within).all())


def align_signs(actual: Any, expected: Any, within: float, shelf: Shelf) -> tuple[Any, bool, bool]:
    """With the signs of the expected rows or columns; if any flipped; if those are orthonormal."""
    for part in (actual, expected):
        if not isinstance(part, torch.Tensor) or part.layout != torch.strided:
            return actual, False, False
    if not is_inexact(actual) or actual.dim() < 2 or actual.shape != expected.shape:
        return actual, False, False
    along, squares = (
        {dim: SumsAlong(actual.shape, [actual.dim() + dim]) for dim in (-2, -1)} for _ in range(2)
    )
    for index, (got, want) in pieces(actual, expected):
        got, want = got.to(widest(got)), want.to(widest(got))
        for dim in along:
            along[dim].add(index, want * got.conj())
            squares[dim].add(index, want.abs().square())
    dim = max(along, key=lambda dim: along[dim].sums.abs().sum().item())
    signs = along[dim].sums.sgn().masked_fill_(along[dim].sums == 0, 1)
    if not ((signs - 1).abs() > within).any():
        return actual, False, False
    aligned = shelf.zeros(actual.shape, actual.dtype, working_device(actual))
    for index, (got,) in pieces(actual):
        aligned[index].copy_(got.to(widest(got)) * broadcast_piece(signs, index).to(got.device))
    return aligned, True, _are_orthonormal(expected.detach(), dim, squares[dim].sums, within)
