"""The stand-in for `torch.utils.benchmark.Timer`."""

from __future__ import annotations

import functools
import math
import timeit
from types import ModuleType
from typing import Any

from ksweep._worker import statements
from ksweep._worker.examination import Arm
from ksweep._worker.hosting.sites import variable
from ksweep._worker.hosting.timed import Stopwatch, Timed
from ksweep._worker.hosting.timers import Arguments, replace_timer
from ksweep._worker.protocol import Message
from ksweep._worker.timer import Loop

LABELS = ("label", "sub_label", "description", "env")


def _labels_of(task: Any) -> list[Message]:
    given = [name for name in LABELS if getattr(task, name) is not None]
    is_titled = task.sub_label is not None or task.description is not None or task.label is not None
    labels = [variable(name, getattr(task, name), "named") for name in given]
    labels.append(variable("stmt", task.stmt, "parameter" if is_titled else "named"))
    return [
        *labels,
        variable("setup", task.setup, "trait"),
        variable("threads", task.num_threads, "named"),
    ]


def _time(module: Any, method: str, watch: Stopwatch, given: Arguments) -> Any:
    inner, task = given["self"]._timer, given["self"]._task_spec
    if not isinstance(inner, timeit.Timer):
        watch.warn("a Timer of C++ code was left alone, and made no case")
        return NotImplemented
    scope = inner.inner.__globals__  # type: ignore[attr-defined]

    def prepare() -> tuple[Loop, Arm]:
        own = statements.Statement(task.setup, task.stmt, {}, scope)
        return own.loop, Arm(own.call, [own.used])

    used = {name: scope[name] for name in statements.names_in(task.stmt) if name in scope}
    # It times calls back to back, launches included.
    timed = Timed(method, prepare, used, method="events", labels=_labels_of(task))
    with module.common.set_torch_threads(task.num_threads):
        times = watch.time(timed)
    count, blocks = times.iterations, times.samples_ms
    if method == "timeit":
        count, blocks = given["number"], [times.summary("mean")]
    seconds = [count * one / 1e3 for one in blocks]
    return module.common.Measurement(number_per_run=count, raw_times=seconds, task_spec=task)


def _has_time(measurement: Any) -> bool:
    return not any(map(math.isnan, measurement.raw_times))


def patch_timer(module: Any, watch: Stopwatch) -> None:
    for method in ("timeit", "blocked_autorange", "adaptive_autorange"):
        replace_timer(module.Timer, method, watch, functools.partial(_time, module, method))
    # PyTorch cannot print NaN, since it chooses a unit by the time's size.
    text_of = module.common.Measurement.__repr__
    module.common.Measurement.__repr__ = lambda own: (
        text_of(own) if _has_time(own) else f"{own.task_spec.summarize()}\n  no time (nan)"
    )


def patch_compare(module: ModuleType, watch: Stopwatch) -> None:
    """A case without a time leaves its cell of the table empty."""
    render = module.Compare._render

    def render_those_with_times(compare: Any) -> Any:
        compare._results = list(filter(_has_time, compare._results))
        return render(compare)

    module.Compare._render = render_those_with_times
