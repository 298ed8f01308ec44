"""Measures an answer that is an input plus a small update, as an optimizer's step is."""

from __future__ import annotations

from typing import Any

import torch

from ksweep._worker.tensors import Tensor, is_plain

MOST_ELEMENTS = 2**14
LEAST_CHANGED = 64
MOST_CANDIDATES = 8


def _sample(tensor: Tensor) -> Tensor:
    """Its first rows, in float64."""
    part = tensor.detach()
    while part.dim() > 1 and part[0].numel() >= MOST_ELEMENTS:
        part = part[0]
    part = part[: MOST_ELEMENTS // part[0].numel()]
    return part.reshape(-1, part.size(-1)).to("cpu", torch.float64)


def _is_like(tensor: Any, model: Tensor) -> bool:
    is_real = isinstance(tensor, torch.Tensor) and is_plain(tensor) and tensor.is_floating_point()
    return bool(is_real and tensor.shape == model.shape and tensor.itemsize > 1)


def lost_update(actual: Any, expected: Any, inputs: list[Tensor]) -> float:
    """As protocol::Deviation has it, for the first of these inputs that `expected` is close to."""
    if (
        not _is_like(actual, actual)
        or not _is_like(expected, actual)
        or actual.numel() < LEAST_CHANGED
    ):
        return 0
    candidates = [t for t in inputs if _is_like(t, actual)][:MOST_CANDIDATES]
    if not candidates:
        return 0
    want = _sample(expected)
    for before in map(_sample, candidates):
        update = want - before
        if not 0 < update.norm() < 0.05 * before.norm():
            continue
        # An honest kernel may round a factor near 1, such as a norm's, to 1.
        rescaling = ((update * before).sum(1).square() / before.square().sum(1)).nansum()
        visible = want.to(actual.dtype).double() - before
        if rescaling < update.square().sum() / 4 and visible.count_nonzero() >= LEAST_CHANGED:
            made = ((_sample(actual) - before) * visible).sum() / visible.square().sum()
            return 1 - float(made.nan_to_num(1, 1, 1))
    return 0
