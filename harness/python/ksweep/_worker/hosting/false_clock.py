"""A clock on which each call of a stand-in takes the time that ksweep measured."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ksweep._worker.hosting.sites import is_scripts
from ksweep._worker.hosting.timed import Times

SECONDS = ("perf_counter", "time", "monotonic", "process_time", "thread_time")
CLOCKS = {getattr(time, name): 1e-3 for name in SECONDS}
CLOCKS |= {getattr(time, f"{name}_ns"): 1e6 for name in SECONDS}
#: A timer that waits for its clock to reach some time would never end on NaN.
MOST_STEPS, MOST_STEPS_ON_NAN = 20_000_000, 200_000


def _shares() -> Iterator[float]:
    """1/2, 1/4, 3/4, 1/8 and so on, so that any number of calls get typical times."""
    for number in itertools.count(1):
        yield int(f"{number:b}"[::-1], 2) / 2 ** number.bit_length()


class FalseClock:
    def __init__(self, times: Times, scope: dict[str, Any]) -> None:
        """`scope` has the timer's globals."""
        self._scope, self._thread = scope, threading.get_ident()
        self._durations = itertools.cycle(map(times.quantile, itertools.islice(_shares(), 255)))
        self._steps = MOST_STEPS if times.quantile(0.5) >= 0 else MOST_STEPS_ON_NAN
        self._now_ms, self._calls = 0.0, 0
        self._calls_at_readings: set[int] = set()

    @property
    def has_timed_a_call(self) -> bool:
        return len(self._calls_at_readings) > 1

    def _step(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            raise TimeoutError

    def call(self, *_: Any, **__: Any) -> None:
        self._step()
        self._calls += 1
        self._now_ms += next(self._durations)

    def _read(self) -> float:
        self._step()
        self._calls_at_readings.add(self._calls)
        return self._now_ms

    def _in_place_of(self, clock: Callable[[], Any]) -> Callable[[], Any]:
        def read() -> Any:
            frame = sys._getframe(1)
            is_timers = any(frame.f_globals is own for own in (self._scope, vars(timeit)))
            if threading.get_ident() != self._thread or not (is_timers or is_scripts(frame)):
                return clock()
            now = self._read() * CLOCKS[clock]
            return round(now) if CLOCKS[clock] > 1 and now >= 0 else now

        return read

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        def swapped(value: Any) -> Any:
            is_clock = any(value is clock for clock in CLOCKS)
            return self._in_place_of(value) if is_clock else value

        def record(event: Any, *_: Any, **__: Any) -> None:
            event.false_ms = self._read()

        with contextlib.ExitStack() as undo:

            def put(owner: Any, name: str, value: Any) -> None:
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)

            for scope in (vars(time), vars(timeit), self._scope):
                own = {name: one for name, one in scope.items() if swapped(one) is not one}
                undo.callback(scope.update, own)
                scope.update({name: swapped(one) for name, one in own.items()})
            for function in (timeit.timeit, timeit.repeat, timeit.Timer.__init__):
                put(function, "__defaults__", tuple(map(swapped, function.__defaults__ or ())))
            put(torch.cuda.Event, "record", record)
            put(torch.cuda.Event, "elapsed_time", lambda start, end: end.false_ms - start.false_ms)
            yield
