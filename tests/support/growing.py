"""Work whose first calls take new memory, as under an allocator that is still growing."""

import time
from pathlib import Path

import ksweep
import torch


@ksweep.scenario
def growing(growing_calls, device):
    """Each call adds a character to the file `calls`: g while it grows, and s afterwards."""
    held = []

    def run():
        grows = len(held) < growing_calls
        if grows:
            held.append(torch.ones(2**23, device=device))
        time.sleep(0.002)  # A sample is then a single call.
        with Path("calls").open("a") as log:
            log.write("g" if grows else "s")

    return ksweep.Workload(run)
