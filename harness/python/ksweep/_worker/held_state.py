"""The values that an arm's tensors had before any timed call wrote to them."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ksweep._scenario import Skip
from ksweep._worker.holdings import digest_of, held_tensors, named_by, saved_by_kernels
from ksweep._worker.pieces import copy_into, holds_everywhere
from ksweep._worker.protocol import Message
from ksweep._worker.shelf import Shelf
from ksweep._worker.tensors import Tensor, holds, is_inexact, unexpanded

#: For each tensor that an earlier arm wrote: its *original* values, and the digest that it was
#: left with. Arms often share an input or a buffer, and each is to be examined on the same values.
_left_by_arms = WeakIdKeyDictionary()


def _gradient_mark(leaf: Tensor) -> tuple[int, int] | None:
    return None if leaf.grad is None else (id(leaf.grad), leaf.grad._version)


def _is_data(values: Tensor) -> bool:
    """Whether an arm that only reads them would be put to a test."""
    is_finite = holds_everywhere(lambda piece: piece.abs() < 1e30, values)
    return is_finite and not digest_of(values).startswith("=")


class HeldState:
    def __init__(self, sources: list[Any], shelving: Message) -> None:
        self.tensors = held_tensors(sources)
        self.names = {id(t): name for one in sources for name, t in named_by(one).items()}
        self.digests: dict[int, str] = {}  # By id, as `restore` left them.
        self._leaves = [t for t in self.tensors if t.requires_grad and t.is_leaf]
        self._gradients = {id(leaf): _gradient_mark(leaf) for leaf in self._leaves}
        self._all = self.tensors + saved_by_kernels(self.tensors)
        self._copies: dict[int, Tensor] = {}
        self._originals: dict[int, Tensor] = {}
        self._written: dict[int, Tensor] = {}
        self._copy(shelving)
        self._uncopied = {id(t): digest_of(t) for t in self.tensors if id(t) not in self._copies}

    def _copy(self, shelving: Message) -> None:
        """The smallest first. Those past the limit, such as a large model's, are seldom written."""
        chosen, room = [], shelving["first_call_bytes"]
        for tensor in sorted(self._all, key=lambda tensor: tensor.nbytes):
            room -= tensor.nbytes
            chosen += [tensor] if room >= 0 else []
        try:
            copies = Shelf(shelving).copy([tensor.detach() for tensor in chosen])
        except (RuntimeError, MemoryError):  # The case must still be timed.
            return
        self._copies = {id(tensor): copy for tensor, copy in zip(chosen, copies)}
        for tensor in chosen:
            original, digest = _left_by_arms.get(tensor, (None, ""))
            if original is not None and is_inexact(tensor) and digest == digest_of(tensor):
                self._originals[id(tensor)] = original

    def copied(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if id(tensor) in self._copies]

    def _values_of(self, tensor: Tensor) -> Tensor:
        return self._originals.get(id(tensor), self._copies[id(tensor)])

    def has_changed(self, tensor: Tensor) -> bool:
        if id(tensor) in self._copies:
            return not holds(tensor.detach(), self._values_of(tensor))
        return id(tensor) in self._uncopied and digest_of(tensor) != self._uncopied[id(tensor)]

    def begin(self) -> None:
        if any(self.has_changed(t) for t in self.tensors if id(t) not in self._copies):
            raise Skip("it overwrites an input that was too large to copy")
        # A gradient that the timed calls left alone is an input, as it is for an optimizer.
        self._leaves = [
            t for t in self._leaves if _gradient_mark(t) != self._gradients[id(t)] or t.grad is None
        ]

    def _load(self, tensor: Tensor) -> None:
        if self.has_changed(tensor):  # Through `data`, so that autograd does not notice.
            copy_into(unexpanded(tensor.data, tensor), unexpanded(self._values_of(tensor), tensor))

    def restore(self) -> None:
        for tensor in self._all:
            if id(tensor) in self._copies:
                self._load(tensor)
        for leaf in self._leaves:
            leaf.grad = None
        self.digests = self.digests or {id(t): digest_of(t, is_exact=False) for t in self.tensors}

    def new_gradients(self) -> list[tuple[Tensor, Tensor]]:
        return [(leaf, leaf.grad) for leaf in self._leaves if leaf.grad is not None]

    def note_writes(self, tensors: list[Tensor]) -> None:
        self._written = {id(tensor): tensor for tensor in tensors}

    def keep_only_written_originals(self) -> bool:
        """An arm may read what an earlier one wrote into an empty buffer. True if this one may."""
        unfit = [
            key
            for key, values in self._originals.items()
            if key not in self._written and not _is_data(values)
        ]
        for key in unfit:
            del self._originals[key]
            self.digests = {}
        return bool(unfit)

    def end(self) -> None:
        """Leaves what the call wrote, since the script may go on to use that."""
        for key, tensor in self._written.items():
            if key in self._copies:
                _left_by_arms[tensor] = self._values_of(tensor), digest_of(tensor)
        only_read = [
            t for t in self.tensors if id(t) in self._originals.keys() - self._written.keys()
        ]
        self._originals = {}
        for tensor in only_read:
            self._load(tensor)
        if torch.cuda.is_initialized():  # Or the script would find the twins in its peak.
            torch.cuda.reset_peak_memory_stats()
