"""Stand-ins for the timers that --timer names, of which only the first argument is known."""

from __future__ import annotations

import ast
import functools
import inspect
import math
import operator
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from torch.utils._pytree import tree_leaves, tree_map

from ksweep._worker.hosting.sites import plain
from ksweep._worker.hosting.timed import Stopwatch, timed_callable
from ksweep._worker.protocol import Refusal

#: What one millisecond is in each unit.
UNITS = {"s": 1e-3, "ms": 1.0, "us": 1e3, "ns": 1e6}
#: A timer's form is learned from a callable that takes so long, in seconds.
KNOWN_TIME = 1e-3
#: The name under which the script finds the decorator of the timers that it defines itself.
DECORATOR = "__ksweep_timer__"


class _Timed(BaseException):
    """Leaves a timer once its callable has been timed."""


@dataclass
class _Unit:
    """Stands where a timer's result has its time."""

    factor: float


def _unit_of(value: Any, known_ms: float) -> Any:
    if not isinstance(value, float):
        return value
    fits = (factor for factor in UNITS.values() if 0.7 < value / factor / known_ms < 3)
    return _Unit(next(fits, math.nan))


class OwnTimer:
    def __init__(self, text: str, watch: Stopwatch) -> None:
        self.module, self.path, unit = (part.strip() for part in f"{text}:".split(":")[:3])
        self._watch, self._unit, self.is_found = watch, unit, False
        self._forms: dict[str, Any] = {}

    def _learn_form(self, call_timer: Callable[[Any], Any]) -> Any:
        durations = []

        def wait(*_: Any, **__: Any) -> None:
            start = time.perf_counter()
            while time.perf_counter() < start + KNOWN_TIME:
                pass
            durations.append(time.perf_counter() - start)

        try:
            result = call_timer(wait)
            known_ms = 1e3 * min(durations)
        except Exception:
            result, known_ms = math.nan, 1.0
        form = tree_map(lambda leaf: _unit_of(leaf, known_ms), result)
        units = tree_leaves(form)
        if any(isinstance(one, _Unit) and not math.isnan(one.factor) for one in units):
            return form
        name = f"{self.module}:{self.path}"
        self._watch.warn(
            f"the unit of the timer {name} could not be told, so the script got NaN from it; "
            f"name the unit, as in --timer {name}:ms"
        )
        return form if any(isinstance(one, _Unit) for one in units) else _Unit(math.nan)

    def _time(self, function: Any, call_timer: Callable[[Any], Any], settings: str) -> Any:
        """The timer runs up to its first call, which shows that call's arguments and context."""
        found = []

        def first_call(*args: Any, **kwargs: Any) -> Any:
            if not self._watch.is_listening():  # The timer has handed it to one that is known.
                return function(*args, **kwargs)
            call = functools.partial(function, *args, **kwargs) if args or kwargs else function
            found.append(self._watch.time(timed_callable(self.path, call)))
            raise _Timed

        try:
            return call_timer(first_call)
        except _Timed:
            median = found[0].summary("median")
        if settings not in self._forms:
            self._forms[settings] = (
                _Unit(UNITS[self._unit]) if self._unit else self._learn_form(call_timer)
            )
        return tree_map(
            lambda one: median * one.factor if isinstance(one, _Unit) else one,
            self._forms[settings],
        )

    def stand_in_for(self, original: Any) -> Any:
        self.is_found = True

        @functools.wraps(original)
        def timer(*args: Any, **kwargs: Any) -> Any:
            if not self._watch.is_listening():
                return original(*args, **kwargs)
            bound = inspect.signature(original).bind(*args, **kwargs)
            names = [name for name in bound.arguments if name not in ("self", "cls")]
            function = bound.arguments[names[0]] if names else None
            if not callable(function):
                raise Refusal(
                    f"--timer {self.module}:{self.path}: its first argument must be the callable, "
                    f"and is {function!r:.60}"
                )

            def call_timer(other: Any) -> Any:
                bound.arguments[names[0]] = other
                return original(*bound.args, **bound.kwargs)

            # Its result may be a total, which grows with a count among its arguments.
            settings = repr([plain(bound.arguments[name]) for name in names[1:]])
            return self._time(function, call_timer, settings)

        return timer

    def patch(self, module: ModuleType) -> None:
        *outer, name = self.path.split(".")
        try:
            owner = operator.attrgetter(".".join(outer))(module) if outer else module
            setattr(owner, name, self.stand_in_for(getattr(owner, name)))
        except AttributeError:
            raise Refusal(
                f"--timer: the module {self.module} has no function {self.path}"
            ) from None


def decorate_timers(tree: ast.Module, timers: list[OwnTimer]) -> None:
    """The script uses the timers that it defines before anything could replace them."""
    names = [timer.path.rpartition(".")[2] for timer in timers]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in names:
            decorator = ast.parse(f"{DECORATOR}[{names.index(node.name)}]", mode="eval").body
            for part in ast.walk(decorator):
                ast.copy_location(part, node)
            node.decorator_list.append(decorator)
