"""Figures of a random answer that hardly change from call to call."""

from __future__ import annotations

import math
from typing import Any

import torch

from ksweep._worker.pieces import pieces
from ksweep._worker.protocol import Message, real
from ksweep._worker.tensors import CODED, Tensor, dense, is_inexact, widest


def _finite(piece: Tensor) -> Tensor:
    return piece.to(widest(piece)).real.nan_to_num(0, 0, 0)


def summary(part: Tensor, expected: Tensor, dtype: Any) -> Message:
    """As protocol::Summary has it, once the part has been rounded to that dtype."""
    rounds = is_inexact(part) and dtype not in CODED and dtype.is_floating_point
    part, expected = dense(part.detach()), dense(expected.detach())
    count, clip, model_squares = part.numel(), 0.0, 0.0
    for _, (piece,) in pieces(expected):
        model = _finite(piece)
        clip, model_squares = (
            max(clip, model.abs().max().item()),
            model_squares + model.square().sum().item(),
        )
    sums = torch.zeros(5, dtype=torch.float64, device="cpu")
    for _, (piece, model) in pieces(part, expected):
        own = _finite(piece.to(dtype) if rounds else piece).clamp(-clip, clip)
        terms = (own, own.abs(), own.square(), (own == 0).double(), own * _finite(model))
        sums += torch.stack([term.sum() for term in terms]).cpu()
    mean, mean_size, mean_square, zeros, product = (sums / count).tolist()
    figures = {
        "mean": mean,
        "mean_size": mean_size,
        "root_mean_square": math.sqrt(mean_square),
        "zeros": zeros,
        "overlap": product / (math.sqrt(model_squares / count) or 1),
    }
    return {"elements": count, "clip": clip} | {name: real(f) for name, f in figures.items()}
