"""Watches one call through PyTorch's older profiler. The newer one can slow a process for good."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def record_events(call: Callable[[], object], of_memory: bool = False) -> list[Any]:
    """The starts and ends of its operators, or its allocations, on all threads and in order."""
    profiler, autograd = torch._C._profiler, torch.autograd
    options = (False, of_memory, False, False, False, profiler._ExperimentalConfig())
    autograd._enable_profiler_legacy(profiler.ProfilerConfig(profiler.ProfilerState.CPU, *options))
    autograd._enable_record_function(not of_memory)
    try:
        call()
    finally:
        autograd._enable_record_function(True)
        threads = autograd._disable_profiler_legacy()
    return sorted(
        (event for thread in threads for event in thread), key=threads[0][0].cpu_elapsed_us
    )
