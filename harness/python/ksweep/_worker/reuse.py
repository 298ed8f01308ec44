"""Reuse distances: how much other memory a model uses between two uses of a tensor."""

from __future__ import annotations

import bisect
import itertools
import weakref
from collections import defaultdict

from ksweep._worker.parking import byte_span
from ksweep._worker.tensors import Tensor, distinct_bytes, is_plain

#: A smaller tensor costs only a few cache misses, wherever it lies.
LEAST_BYTES = 2**14
Span = tuple[int, int]


class ReuseDistances:
    """It follows storages and not addresses, so that it works on the meta device too."""

    def __init__(self) -> None:
        self._clock = itertools.count()
        # Each stretch of memory once, in the order of their latest uses.
        self._times: list[int] = []
        self._sizes: list[int] = []
        self._uses: dict[int, dict[Span, int]] = {}  # By storage, when each span was last used.
        self._freed: defaultdict[int, list[dict[Span, int]]] = defaultdict(list)  # By size.

    def _uses_of(self, tensor: Tensor) -> dict[Span, int]:
        storage = tensor.untyped_storage()
        key, size = storage._cdata, storage.nbytes()
        if key not in self._uses:
            # An allocator hands out the memory that was freed last.
            self._uses[key] = self._freed[size].pop() if self._freed[size] else {}
            weakref.finalize(storage, lambda: self._freed[size].append(self._uses.pop(key)))
        return self._uses[key]

    @staticmethod
    def _counts(tensor: Tensor) -> bool:
        return is_plain(tensor) and distinct_bytes(tensor) >= LEAST_BYTES

    def distance(self, tensor: Tensor) -> int:
        """The bytes used since any part of it was. Zero if it is small, or was never used."""
        if not self._counts(tensor):
            return 0
        start, end = byte_span(tensor)
        times = [t for (a, b), t in self._uses_of(tensor).items() if a < end and start < b]
        return sum(self._sizes[bisect.bisect(self._times, max(times)) :]) if times else 0

    def use(self, tensor: Tensor) -> None:
        if not self._counts(tensor):
            return
        uses, span = self._uses_of(tensor), byte_span(tensor)
        if span in uses:
            place = bisect.bisect_left(self._times, uses[span])
            del self._times[place], self._sizes[place]
        uses[span] = next(self._clock)
        self._times.append(uses[span])
        self._sizes.append(distinct_bytes(tensor))
