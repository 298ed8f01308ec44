"""The inputs and weights that a reference gets: widened, moved a little, or laid out anew."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable
from typing import Any

import torch

from ksweep._worker import drawing, tensors, values
from ksweep._worker.modules import Reached
from ksweep._worker.parking import dense_strides, home_of, strides_of
from ksweep._worker.pieces import copy_into, fill, indices, piece_length, pieces
from ksweep._worker.protocol import Message
from ksweep._worker.shelf import Shelf, copy_at_home
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import Tensor, is_inexact, is_plain

#: A larger tensor is moved by a shorter row of random shares, over and over. That row's length is
#: prime, so that it falls differently on each row of a matrix.
MOST_DRAWN_SHARES, REPEATED_SHARES = 2**17, 32771
#: More zeros than this are part of an input's structure, as in a mask or in padding.
RARE_SHARE = 1 / 64


def in_precision(reference: Callable[..., Any], inputs: Any, precision: str) -> Callable[..., Any]:
    """A module is cast to that precision. Without one, a float64 module gets the inputs' dtype."""
    module: Any = reference
    if not isinstance(module, torch.nn.Module):
        return reference
    held = {t.dtype for t in (*module.parameters(), *module.buffers()) if is_inexact(t)}
    given = [tensor.dtype for tensor in tensors_in(inputs) if tensor.is_floating_point()]
    dtype = (
        getattr(torch, precision)
        if precision
        else given[0]
        if held == {torch.float64} and given
        else None
    )
    if dtype is None or held <= {dtype} or any(kind.is_complex for kind in held):
        return reference
    cast: Callable[..., Any] = copy.deepcopy(module).to(dtype)
    return cast


def _nudge(tensor: Tensor, share: float, seed: int) -> None:
    is_small = tensor.numel() <= MOST_DRAWN_SHARES
    shape = tensor.shape if is_small else [REPEATED_SHARES]
    normal = drawing.normal(shape, torch.float64, tensor.device, seed)
    factors = 1 + share * (normal + normal.sign() / 2)
    if is_small:
        tensor.mul_(factors)
        return
    factors, start = (
        factors.repeat(piece_length(tensor.numel(), tensor.device) // len(factors) + 2),
        0,
    )
    for index in indices(tensor.shape, tensor.device):
        piece = tensor[index]
        piece.mul_(factors[start : start + piece.numel()].view(piece.shape))
        start = (start + piece.numel()) % REPEATED_SHARES


def _move_rare_zeros(tensor: Tensor, to: float) -> None:
    """Either gradient is right at a kink such as relu's, and among many elements some are zero."""
    zeros = sum(int((piece == 0).sum()) for _, (piece,) in pieces(tensor))
    if 0 < zeros <= RARE_SHARE * tensor.numel():
        fill(tensor, lambda piece: piece.masked_fill(piece == 0, to), tensor)


def copy_for_reference(
    original: Tensor, place: int, request: Message, is_differentiated: bool, salt: int = 0
) -> Tensor:
    """Of the input at that place, or of a slice of it, as protocol::RunReference asks.

    Each slice has a salt of its own.
    """
    dtype = tensors.widened_dtype(original, request["precision"])
    nudges = request["nudges"]
    is_movable = place < len(nudges) and is_inexact(original) and is_plain(original)
    nudge = nudges[place] if is_movable and dtype.itemsize > 1 else 0
    if not is_plain(original) or original.is_quantized:
        return original.detach().to(dtype, copy=True)
    strides = strides_of(original)
    if request["rearrange"]:
        strides = tensors.other_strides(original.shape, strides)
    elif nudge or request["precision"] or salt:
        strides = dense_strides(original.shape, strides)
    elif home_of(original) is None:
        return values.copy_of(original).detach()
    tensor = copy_at_home(original, dtype, strides)
    if nudge:
        _nudge(tensor, nudge, request["seed"] + place + (salt << 20))
    if nudge and is_differentiated:
        _move_rare_zeros(tensor, math.copysign(torch.finfo(original.dtype).tiny, nudge))
    return tensor


def nudge_parameters(
    declared: Any, cast: Any, request: Message, shelf: Shelf, undo: contextlib.ExitStack
) -> None:
    """`cast` reaches the same parameters as `declared`, or wider copies of them."""
    least, sides = request["weight_nudge"], (Reached(roots).weights() for roots in (declared, cast))
    for number, ((_, own), (_, weight)) in enumerate(zip(*sides), len(request["nudges"])):
        if type(weight) is torch.nn.Parameter and is_inexact(weight) and weight.itemsize > 1:
            share = math.copysign(max(abs(least), torch.finfo(own.dtype).eps / 2), least)
            # Also in a wider copy, whose parameters are later paired by their values.
            undo.callback(copy_into, weight.data, shelf.copy(weight.detach()))
            _nudge(weight.data, share, request["seed"] + number)
