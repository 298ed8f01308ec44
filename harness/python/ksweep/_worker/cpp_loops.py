"""The timed loops of work in C++, which run in the scenario library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ksweep._worker.marks import Marks
from ksweep._worker.native import CppWorkload
from ksweep._worker.operands import Operands, Turn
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
        self._device = device
        self._loop = self._make_loop(keeps_answers=observe is not None)
        self._holding: Any = None  # The loop of the first call, until its output is taken.

    def _make_loop(self, keeps_answers: bool) -> Any:
        run, loss = self._functions["run"], self._functions.get("loss")
        loop = self._library.functions.make_loop(run, loss, self.workload.in_place, keeps_answers)
        if self._request["autocast"]:
            loop.autocast(self._device, getattr(torch, self._request["autocast"]))
        return loop

    def _tensors_of(self, arguments: Any) -> Any:
        """An operator's function has its other arguments bound."""
        return arguments if self._request["call"] is None else tensors_in(arguments)

    def publish(self) -> None:
        self._loop.load(
            0, self._tensors_of(self.arguments), self.roots, self.leaves, self.seeds or []
        )
        if self._holding is not None:
            self._holding.load(0, self.arguments, [], [], [])

    def _set_up_in_python(self) -> Action:
        """Only Python makes other inputs than the scenario declares.

        That pushes PyTorch's code out of the processor's caches, which would add microseconds to
        the next call. Two calls of a trivial operator bring most of it back.
        """
        library, tiny = self._library, [torch.ones(4, device="cpu")]
        negate = library.bind("aten::neg.", [""], tiny, written=[], returns_numbers=False)
        loop = library.functions.make_loop(negate, None, False, True)
        loop.load(0, tiny, [], [], [])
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

    def holding_loop(self) -> tuple[Loop, Callable[[], Any]]:
        if self._request["call"] is not None:  # In C++, an operator's numbers are not returned.
            return super().holding_loop()
        self._holding = self._make_loop(keeps_answers=True)
        self.publish()

        def take_output() -> Any:
            loop, self._holding = self._holding, None
            return loop.take_answer()[0] or None

        return self._loop_named("forward", self._holding), take_output

    def forward_loop(self) -> Loop:
        return self._loop_named("forward")

    def backward_loop(self, retains_graph: bool) -> Loop:
        return self._loop_named("backward" if retains_graph else "last_backward")

    def loop_of_both(self) -> Loop:
        return self._loop_named("both")

    def loop_over(self, turns: list[Turn]) -> Loop:
        loop = self._make_loop(keeps_answers=False)
        for place, (arguments, roots, leaves, seeds) in enumerate(turns):
            loop.load(place, self._tensors_of(arguments), roots, leaves, seeds or [])
        name = "backward" if self.backward_alone else "both" if self.differentiates else "forward"
        return self._loop_named(name, loop)

    def can_retain_graph(self) -> bool:
        return True
