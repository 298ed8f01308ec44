"""The scale of each element of an expected tensor. protocol/checks.h gives the rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ksweep._worker.pieces import Index, SumsAlong, broadcast_piece, pieces
from ksweep._worker.protocol import Message
from ksweep._worker.tensors import Tensor, widest

#: Gives, for a piece, a mask of the elements that count.
Choice = Callable[[Index], Tensor]


def chosen_pieces(
    choice: Choice | None, *tensors: Tensor
) -> Iterator[tuple[Index, Tensor | None, list[Tensor]]]:
    """Each with its mask. Under a choice they are flat, and hold only the chosen elements."""
    for index, own in pieces(*tensors):
        if choice is None:
            yield index, None, own
        elif (mask := choice(index).to(own[0].device).reshape(-1)).any():
            places = mask.nonzero()[:, 0]
            yield index, mask, [t if t is None else t.reshape(-1)[places] for t in own]


def _slices(rank: int) -> list[list[int]]:
    """The dimensions within a slice: the last few, or all but one."""
    trailing = [list(range(first, rank)) for first in range(2, rank)]
    return trailing + [[d for d in range(rank) if d != one] for one in range(rank) if rank > 1]


class Scales:
    def __init__(self, expected: Tensor, tolerance: Message, choice: Choice | None) -> None:
        self._expected, self._choice, self._rules = expected, choice, tolerance["scaling"]
        self._rises = tolerance["sensitivity_weight"] > 0
        shape, least = expected.shape, self._rules["least_slice"]
        self._slices = [
            dims
            for dims in _slices(expected.dim())
            if self._rules["headroom"] and not choice and math.prod(shape[d] for d in dims) >= least
        ]
        self._whole: list[tuple[Index, Tensor]] = []  # The sizes, if they are one piece.
        self._cut = math.inf  # Larger elements are sentinels.
        self.any_finite, self.all_finite = False, True
        self.count = 0  # Of the chosen elements.
        self.largest = self.largest_ordinary = self._survey()
        sentinels = self._drop_sentinels() + self._drop_sentinels()
        if sentinels:
            self._survey()
        self.typical = math.sqrt(self._square_sum / max(self.count - sentinels, 1))
        #: For each kind of slice, the share of the scale that it allows, and its own share.
        self._shares: list[tuple[Tensor, Tensor]] = []
        self._lowers = False
        if 0 < self.typical < math.inf:
            self._find_shares()

    def _sizes(self) -> Iterator[tuple[Index, Tensor]]:
        """With zeros for sentinels, and for what is not finite."""
        for index, sizes in self._whole or self._read_sizes():
            yield index, sizes if self._cut == math.inf else sizes.masked_fill(sizes > self._cut, 0)

    def _read_sizes(self) -> Iterator[tuple[Index, Tensor]]:
        for index, _, (piece,) in chosen_pieces(self._choice, self._expected):
            sizes = piece.to(widest(piece)).abs()
            is_finite = math.isfinite(sizes.max().item())
            self.all_finite = self.all_finite and is_finite
            self.any_finite = self.any_finite or is_finite or bool(sizes.isfinite().any())
            found = index, sizes if is_finite else sizes.nan_to_num_(0, 0, 0)
            self._whole = [] if index else [found]
            yield found

    def _survey(self) -> float:
        """Sums the squares, as a whole and in each slice. Returns the largest size."""
        self._square_sum, self.count, largest = 0.0, 0, 0.0
        self._slice_squares = [SumsAlong(self._expected.shape, dims) for dims in self._slices]
        for index, sizes in self._sizes():
            squares = sizes.square()
            self._square_sum += squares.sum().item()
            self.count, largest = self.count + sizes.numel(), max(largest, sizes.max().item())
            for sums in self._slice_squares:
                sums.add(index, squares)
        return largest

    def _drop_sentinels(self) -> int:
        gap, cut = self._rules["sentinel_gap"], self.largest_ordinary / 4
        if not gap or self.largest_ordinary < self._rules["least_sentinel"]:
            return 0
        below, count = 0.0, 0
        for _, sizes in self._sizes():
            high = sizes > cut
            below, count = (
                max(below, sizes.masked_fill(high, 0).max().item()),
                count + int(high.sum()),
            )
            if below * gap >= cut:
                return 0
        if count < 2 or below == 0:
            return 0
        self._cut, self.largest_ordinary = cut, below
        return count

    def _find_shares(self) -> None:
        """Each slice's share of the whole tensor's scale."""
        rules, elements = self._rules, self._expected.numel()
        counted = []
        for dims, squares in zip(self._slices, self._slice_squares):
            norms = squares.sums.sqrt_().div_(self.typical)
            least = math.sqrt(elements // norms.numel()) / rules["headroom"]
            if self._rises or norms.min().item() < least:
                counted.append((norms, SumsAlong(self._expected.shape, dims)))
        for index, sizes in self._sizes() if counted else ():
            is_nonzero = sizes.sign()
            for _, counts in counted:
                counts.add(index, is_nonzero)
        for norms, counts in counted:
            share = norms.div_(counts.sums.sqrt())
            matters = (counts.sums >= rules["least_slice"]) & (share > rules["least_share"])
            allowed = (share.masked_fill_(~matters, 1) * rules["headroom"]).clamp_min_(
                rules["floor"]
            )
            if allowed.min().item() < 1 or (self._rises and share.max().item() > 1):
                self._lowers = self._lowers or allowed.min().item() < 1
                self._shares.append((allowed, share))

    def share(self, index: Index, piece: Tensor) -> Any:
        """Of the whole tensor's scale: one for all, or one for each element of the flat piece."""
        down = up = torch.ones((), dtype=torch.float64, device=piece.device)
        if not self._shares:
            return down
        for both in self._shares:
            allowed, share = (broadcast_piece(whole, index).to(piece.device) for whole in both)
            down = down.minimum(allowed) if self._lowers else down
            up = up.maximum(share) if self._rises else up
        shares = torch.where(down < 1, down, up) if self._lowers else up
        return shares.expand(piece.shape).reshape(-1)
