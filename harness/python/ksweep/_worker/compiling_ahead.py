"""Fills Triton's cache on disk from other processes, which never touch the GPU."""

from __future__ import annotations

import contextlib
import os
from typing import Any, NoReturn

from ksweep._autotuned import Values, arguments_of
from ksweep._worker.protocol import CONTROL_DESCRIPTOR, WORKER_DESCRIPTOR


def _compile(tuner: Any, configs: list[Any], args: tuple[Any, ...], kwargs: Values) -> None:
    for config in configs:
        with contextlib.suppress(Exception):  # The worker meets the same error when its turn comes.
            own = kwargs | config.all_kwargs()
            if config.pre_hook is not None:  # It may give a tensor descriptor its block's shape.
                with contextlib.suppress(RuntimeError):  # It cannot use the GPU here.
                    config.pre_hook(arguments_of(tuner, args, own))
            tuner.fn.run(*args, **own | {"warmup": True})


def _become_compilers(tuner: Any, shares: list[list[Any]], args: Any, kwargs: Values) -> NoReturn:
    """They are orphans, so that the worker need not wait for them. Its keeper ends them."""
    try:
        os.nice(19)
        quiet = os.open(os.devnull, os.O_RDWR)
        for descriptor in (1, 2, WORKER_DESCRIPTOR, CONTROL_DESCRIPTOR):
            os.dup2(quiet, descriptor)
        for share in shares:
            if os.fork() == 0:
                _compile(tuner, share, args, kwargs)
                break
    finally:
        os._exit(0)


def compile_ahead(
    tuner: Any, configs: list[Any], processes: int, args: tuple[Any, ...], kwargs: Values
) -> None:
    """A forked process has the launch's very arguments, and so compiles what the worker would."""
    from triton.runtime import driver

    active = driver.active
    device, target = active.get_current_device(), active.get_current_target()
    if (child := os.fork()) != 0:
        os.waitpid(child, 0)
        return
    active.get_current_device, active.get_current_target = lambda: device, lambda: target
    active.get_current_stream = lambda _: 0
    shares = [configs[first::processes] for first in range(min(processes, len(configs)))]
    _become_compilers(tuner, shares, args, kwargs)
