"""The time that a model spends outside its operators: in Python, in autograd and in other code."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import Any

from ksweep._worker.memory import is_profiler_free
from ksweep._worker.observer import record_events
from ksweep._worker.switches import eagerly
from ksweep._worker.timed_work import TimedWork
from ksweep._worker.timer import prepare_call

#: The least of so many calls counts.
CALLS = 3


def _is_operator(name: str) -> bool:
    return "::" in name and not name.startswith(("autograd::", "torch::", "profiler::"))


def _idle_ns(events: list[Any]) -> int:
    """How long no thread was in an operator."""
    stacks: defaultdict[int, list[bool]] = defaultdict(list)
    inside, idle_us = 0, 0.0
    ranges = [event for event in events if event.kind() in ("push", "pop")]
    for event, following in pairwise(ranges):
        stack = stacks[event.thread_id()]
        if event.kind() == "push":
            stack.append(_is_operator(event.name()))
            inside += stack[-1]
        elif stack:
            inside -= stack.pop()
        idle_us += 0 if inside else event.cpu_elapsed_us(following)
    return round(1000 * idle_us)


def time_between_operators(work: TimedWork) -> int:
    """In nanoseconds, for one call. Zero if it cannot be measured."""
    times = []
    with eagerly():  # As it was recorded.
        for _ in range(CALLS if is_profiler_free() else 0):
            prepare_call(work.before_call, cold=False)
            times.append(_idle_ns(record_events(partial(work.loop, 1))))
    return min(times, default=0)
