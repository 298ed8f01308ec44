"""Stand-ins for the timers that --timer names, of which only the first argument is known."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import io
import math
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch.utils._pytree import tree_map

from ksweep._worker.hosting.false_clock import FalseClock
from ksweep._worker.hosting.timed import Stopwatch, Times, timed_callable
from ksweep._worker.protocol import Refusal

#: What one millisecond is in each unit.
UNITS = {"s": 1e-3, "ms": 1.0, "us": 1e3, "ns": 1e6}
#: The name under which the script finds the decorator of the timers that it defines itself.
DECORATOR = "__ksweep_timer__"


class _Timed(BaseException):
    """Leaves a timer once its callable has been timed."""


class OwnTimer:
    def __init__(self, text: str, watch: Stopwatch) -> None:
        self.module, self.path, unit = (part.strip() for part in f"{text}:".split(":")[:3])
        self._watch, self._unit, self.is_found = watch, unit, False
        self._form: Any = math.nan  # Its latest result, with NaN for each value.

    def _result_for(self, times: Times, call_timer: Callable[[Any], Any], scope: Any) -> Any:
        """The timer itself works its result out, from our times."""
        clock, printed, median = FalseClock(times, scope), io.StringIO(), times.summary("median")
        with contextlib.suppress(Exception):
            with clock.running(), contextlib.redirect_stdout(printed):
                result = call_timer(clock.call)
            self._form = tree_map(lambda _: math.nan, result)
            if clock.has_timed_a_call:
                print(printed.getvalue(), end="")
                return result
        if self._unit and isinstance(self._form, float):
            return median * UNITS[self._unit]
        if not math.isnan(median):
            name = f"{self.module}:{self.path}"
            self._watch.warn(
                f"the timer {name} reads no clock that ksweep can stand in for, so the script got "
                "NaN from it. If it returns only the time of one call, name the unit, as in "
                f"--timer {name}:ms"
            )
        return self._form

    def _time(self, function: Any, call_timer: Callable[[Any], Any], scope: Any) -> Any:
        """The timer runs up to its first call, which shows that call's arguments and context."""
        found = []

        def first_call(*args: Any, **kwargs: Any) -> Any:
            if not self._watch.is_listening():  # The timer has handed it to one that is known.
                return function(*args, **kwargs)
            call = functools.partial(function, *args, **kwargs) if args or kwargs else function
            found.append(self._watch.time(timed_callable(self.path, call)))
            raise _Timed

        printed = io.StringIO()  # It prints the same again when it works its result out.
        try:
            with contextlib.redirect_stdout(printed):
                return call_timer(first_call)
        except _Timed:
            printed.truncate(0)
        finally:
            print(printed.getvalue(), end="")
        return self._result_for(found[0], call_timer, scope)

    def replacement_for(self, original: Any) -> Any:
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

            scope = getattr(inspect.unwrap(original), "__globals__", {})
            return self._time(function, call_timer, scope)

        return timer

    def patch(self, module: ModuleType) -> None:
        *outer, name = self.path.split(".")
        try:
            owner = operator.attrgetter(".".join(outer))(module) if outer else module
            setattr(owner, name, self.replacement_for(getattr(owner, name)))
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
