"""Counts the work of a model that no operator does, and that a capture therefore cannot replay."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ksweep._worker.call_watch import MAKES_UNSET
from ksweep._worker.holdings import has_values
from ksweep._worker.import_hooks import patch_on_import
from ksweep._worker.tensors import Tensor

TRITON_KERNELS = {
    "triton.runtime.jit": "JITFunction",
    "triton.runtime.interpreter": "InterpretedFunction",
}
#: The compiled functions of these packages run no kernel but through an operator.
KNOWN_PACKAGES = {"torch", "functorch", "optree", "triton", *sys.stdlib_module_names}


def _package_of(function: Any) -> str:
    """Of a compiled function. A method is of the class that defines it, and not of a subclass."""
    owner, name = function.__self__, function.__name__
    classes = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
    homes = [kind.__module__ for kind in classes if name in vars(kind)]
    return str(function.__module__ or (homes[-1] if homes else "builtins")).partition(".")[0]


class Unseen:
    def __init__(self, use: Callable[[Any], None]) -> None:
        """`use` gets the arguments of each Triton launch."""
        self._use = use
        self._counts: Counter[str] = Counter()
        self.counted: Counter[str] = Counter()
        #: The interpreter calls operators in a launch, which a GPU would not.
        self.is_in_launch = False
        self._events = 0
        self._unset = WeakIdKeyDictionary()  # By storage, the events before it was allocated.
        patch_on_import(TRITON_KERNELS, self._patch_triton)
        replay = torch.cuda.CUDAGraph.replay

        def counted_replay(graph: Any) -> None:
            self._count("graph_replays")
            replay(graph)

        torch.cuda.CUDAGraph.replay = counted_replay

    def _count(self, kind: str) -> None:
        self._counts[kind] += 1
        self._events += 1

    def _patch_triton(self, module: ModuleType) -> None:
        kind = getattr(module, TRITON_KERNELS[module.__name__])
        run = kind.run

        def counted_run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
            if not kwargs.get("warmup"):
                self._count("triton_launches")
                self._use((args, kwargs))
            was_in_launch, self.is_in_launch = self.is_in_launch, True
            try:
                return run(kernel, *args, **kwargs)
            finally:
                self.is_in_launch = was_in_launch

        kind.run = counted_run

    def _note_call(self, _: FrameType, event: str, function: Any) -> None:
        if (
            event == "c_call"
            and not self.is_in_launch
            and _package_of(function) not in KNOWN_PACKAGES
        ):
            self._count("outside_calls")

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """Afterwards, `counted` has what happened inside."""
        self._counts = Counter()
        sys.setprofile(self._note_call)
        try:
            yield
        finally:
            sys.setprofile(None)
            self.counted = self._counts.copy()

    def note_reads(self, tensors: list[Tensor]) -> None:
        """Python reports no call through ctypes, for one. It shows by the output that it fills."""
        for tensor in filter(has_values, tensors):
            if self._unset.pop(tensor.untyped_storage(), None) == self._events:
                self._count("outside_calls")

    def note_results(self, operator: str, tensors: list[Tensor]) -> None:
        for tensor in filter(has_values, tensors):
            if MAKES_UNSET.fullmatch(operator):
                self._unset[tensor.untyped_storage()] = self._events
            else:
                self._unset.pop(tensor.untyped_storage(), None)
