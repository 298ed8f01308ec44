"""What a script has handed to a timer, and the time that it gets back."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Protocol

from ksweep._worker.examination import Arm
from ksweep._worker.protocol import Message
from ksweep._worker.timer import Loop


@dataclass
class Timed:
    timer: str
    #: Gives the timed loop, and the arm that a check examines.
    prepare: Callable[[], tuple[Loop, Arm]]
    #: A function, or variables by their names, whose tensors describe the site.
    source: Any
    cold: bool = False
    method: str = "blocked"
    labels: list[Message] = field(default_factory=list)


def timed_callable(
    timer: str,
    function: Callable[[], Any],
    reset: Any = None,
    cold: bool = False,
    method: str = "blocked",
) -> Timed:
    """`reset` are tensors whose gradients are dropped before each call."""

    def drop_gradients() -> None:
        for tensor in reset:
            tensor.grad = None

    def loop(calls: int) -> None:
        for _ in repeat(None, calls):
            function()

    def loop_to_capture(calls: int) -> None:
        for _ in repeat(None, calls):
            drop_gradients()
            function()

    reset = list(() if reset is None else reset)
    if reset and method == "graph":  # A graph does not hold what the host does.
        made = loop_to_capture, Arm(function, [function])
    else:
        made = loop, Arm(function, [function], drop_gradients if reset else None)
    return Timed(timer, lambda: made, function, cold, method)


@dataclass
class Times:
    """A case that has no time has one sample, which is NaN."""

    samples_ms: list[float]
    iterations: int

    def quantile(self, share: float) -> float:
        if not 0 <= share <= 1:
            raise ValueError("Quantiles must be in the range [0, 1]")
        ordered, place = sorted(self.samples_ms), share * (len(self.samples_ms) - 1)
        low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
        return low + (high - low) * (place % 1)

    def summary(self, mode: str) -> Any:
        """By the `return_mode` of Triton's timers."""
        modes: dict[str, Any] = {"min": min, "max": max, "all": list}
        modes |= {"mean": statistics.fmean, "median": statistics.median}
        return modes[mode](self.samples_ms)


class Stopwatch(Protocol):
    """What the stand-ins for timers need of the host."""

    def is_listening(self) -> bool:
        """False where a timer is to do its own work, as it is for an autotuner."""

    def time(self, timed: Timed) -> Times: ...

    def run_point(self, labels: list[Message], line_arg: str, call: Callable[[], Any]) -> Any: ...

    def warn(self, text: str) -> None: ...
