"""The timed loops of work in C++, which run in the scenario library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ksweep._worker.marks import Marks
from ksweep._worker.native import CppWorkload
from ksweep._worker.passes import Operands
from ksweep._worker.protocol import Message
from ksweep._worker.structures import tensors_in
from ksweep._worker.timer import Action, CppLoop, Loop

#: Takes a timed call's outputs, and the seeds, leaves and gradients of its backward pass or None.
Observer = Callable[[Any, Any], None]


class CppOperands(Operands):
    """Python makes the first tensors, and C++ makes the calls."""

    def __init__(
        self,
        workload: CppWorkload,
        request: Message,
        marks: Marks,
        device: Any,
        observe: Observer | None,
    ) -> None:
        super().__init__(workload, request, marks, torch.autograd.grad)
        self._library, self._observe = workload.library, observe
        self._request, self._functions = request, workload.functions
        self._loop = self._library.functions.make_loop(
            self._functions["run"],
            self._functions.get("loss"),
            workload.in_place,
            observe is not None,
        )
        if request["autocast"]:
            self._loop.autocast(device, getattr(torch, request["autocast"]))

    def _tensors_of(self, arguments: Any) -> Any:
        """An operator's function has its other arguments bound."""
        return arguments if self._request["call"] is None else tensors_in(arguments)

    def publish(self) -> None:
        self._loop.load(self._tensors_of(self.arguments), self.roots, self.leaves, self.seeds or [])

    def _set_up_in_python(self) -> Action:
        """Only Python makes other inputs than the scenario declares.

        That pushes PyTorch's code out of the processor's caches, which would add microseconds to
        the next call. Two calls of a trivial operator bring most of it back.
        """
        library, tiny = self._library, [torch.ones(4, device="cpu")]
        negate = library.bind("aten::neg.", [""], tiny, written=[], returns_numbers=False)
        loop = library.functions.make_loop(negate, None, False, True)
        loop.load(tiny, [], [], [])
        warm_up = self._loop_named("forward", loop)

        def set_up() -> None:
            self.set_up()
            warm_up(2)

        return set_up

    def before_each_call(self) -> Action:
        if self._request["renewal"] != "as_declared":
            return self._set_up_in_python()
        if self.workload.in_place and not self.differentiates:
            self.renew()  # Which finds `copied_bytes`.
        self.drop()
        reset, fresh = map(self._functions.get, ("reset", "fresh"))
        inputs = self._tensors_of(self.workload.inputs) if fresh is None else []
        self._loop.renew_from(reset, fresh, inputs, self.parameters, self.marks.constants())
        return self._loop_named("renew_" + self._request["case"].get("pass", "fwd"))

    def drop(self) -> None:
        if self._observe is not None:
            outputs, seeds, gradients = self._loop.take_answer()
            self._observe(outputs or None, (seeds, self.leaves, gradients) if seeds else None)
        super().drop()
        self.publish()

    def _loop_named(self, name: str, loop: Any = None) -> CppLoop:
        loop = self._loop if loop is None else loop
        function, context = loop.callback(name)
        return CppLoop(function, context, loop, self._library.take_failure)

    def forward_loop(self) -> Loop:
        return self._loop_named("forward")

    def backward_loop(self, retains_graph: bool) -> Loop:
        return self._loop_named("backward" if retains_graph else "last_backward")

    def loop_of_both(self) -> Loop:
        return self._loop_named("both")

    def can_retain_graph(self) -> bool:
        return True
