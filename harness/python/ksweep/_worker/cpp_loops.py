"""The timed loops of work in C++, which run in the scenario library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ksweep._worker.native import CppWorkload
from ksweep._worker.passes import Operands, roots_of
from ksweep._worker.protocol import Message
from ksweep._worker.tensors import Tensor, tensors_in
from ksweep._worker.timer import CppLoop, Loop

#: Takes a timed call's outputs, and the seeds, leaves and gradients of its backward pass or None.
Observer = Callable[[Any, Any], None]


class CppOperands(Operands):
    """Python makes the tensors between samples, and C++ makes the calls."""

    def __init__(
        self, workload: CppWorkload, request: Message, device: Any, observe: Observer | None
    ) -> None:
        super().__init__(workload, request["case"], torch.autograd.grad)
        self._library, self._observe = workload.library, observe
        self._is_operator = request["call"] is not None  # Its other arguments are bound.
        self._loop = self._library.functions.make_loop(
            workload.timed_run, workload.timed_loss, workload.in_place, observe is not None
        )
        if request["autocast"]:
            self._loop.autocast(device, getattr(torch, request["autocast"]))

    def publish(self) -> None:
        arguments = tensors_in(self.arguments) if self._is_operator else self.arguments
        self._loop.load(arguments, self.roots, self.leaves, self.seeds or [])

    def drop(self) -> None:
        if self._observe is not None:
            outputs, seeds, gradients = self._loop.take_answer()
            self._observe(outputs or None, (seeds, self.leaves, gradients) if seeds else None)
        super().drop()
        self.publish()

    def forward(self) -> list[Tensor]:
        return roots_of(self._library.call(self._loop.forward))

    def _loop_named(self, name: str) -> Loop:
        function, context = self._loop.callback(name)
        return CppLoop(function, context, self._loop, self._library.take_failure)

    def forward_loop(self) -> Loop:
        return self._loop_named("forward")

    def backward_loop(self, retains_graph: bool) -> Loop:
        return self._loop_named("backward" if retains_graph else "last_backward")

    def loop_of_both(self) -> Loop:
        return self._loop_named("both")

    def can_retain_graph(self) -> bool:
        return True
