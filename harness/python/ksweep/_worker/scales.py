"""The scale against which each element's error is judged, as in scales.cpp."""

from __future__ import annotations

import math
from typing import Any

import torch

from ksweep._worker.protocol import Message
from ksweep._worker.tensors import Tensor, widest


def magnitudes(tensor: Tensor) -> Tensor:
    """In float64, and zero where it is not finite."""
    return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0)


def _slices(rank: int) -> list[list[int]]:
    """The dimensions within a slice: the last few, or all but one."""
    trailing = [list(range(first, rank)) for first in range(2, rank)]
    return trailing + [[d for d in range(rank) if d != one] for one in range(rank) if rank > 1]


class Scales:
    """protocol/checks.h gives the rules, under Scaling."""

    def __init__(self, expected: Tensor, allowance: Message) -> None:
        self._rules = allowance["scaling"]
        sizes = expected.to(widest(expected)).abs()
        self.largest = sizes.max().item()
        self.any_finite = self.all_finite = math.isfinite(self.largest)
        if not self.all_finite:
            self.any_finite = bool(sizes.isfinite().any())
            self.largest = sizes.nan_to_num_(0, 0, 0).max().item()
        self.largest_ordinary = self.largest
        count = sizes.numel() - self._drop_sentinels(sizes) - self._drop_sentinels(sizes)
        self.typical = sizes.norm().item() / math.sqrt(count)
        #: Each element's share of the whole tensor's scale, in row-major order. None if all are 1.
        self.shares: Any = None
        if self._rules["headroom"] and 0 < self.typical < math.inf:
            self._find_shares(sizes, rises=allowance["slack_weight"] > 0)

    def _drop_sentinels(self, sizes: Tensor) -> int:
        if not self._rules["sentinel_gap"] or self.largest_ordinary < self._rules["least_sentinel"]:
            return 0
        high = sizes > self.largest_ordinary / 4
        below, count = sizes.masked_fill(high, 0).max().item(), int(high.sum())
        if count < 2 or not 0 < below * self._rules["sentinel_gap"] < self.largest_ordinary / 4:
            return 0
        sizes.masked_fill_(high, 0)
        self.largest_ordinary = below
        return count

    def _find_shares(self, sizes: Tensor, rises: bool) -> None:
        rules = self._rules
        down = up = sizes.new_ones(())
        for within in _slices(sizes.dim()):
            norms = torch.linalg.vector_norm(sizes, dim=within, keepdim=True) / self.typical
            length = sizes.numel() // norms.numel()
            if not rises and norms.min().item() * rules["headroom"] >= math.sqrt(length):
                continue
            counts = sizes.count_nonzero(within).reshape(norms.shape)
            share = norms / counts.sqrt()
            counted = (counts >= rules["least_slice"]) & (share > rules["least_share"])
            share.masked_fill_(~counted, 1)
            down = down.minimum(share * rules["headroom"])
            up = up.maximum(share) if rises else up
        if down.dim() > 0:
            self.shares = torch.where(down < 1, down, up).expand(sizes.shape).reshape(-1)
