"""Real work, of which the environment `b` does `percent` more in some cases."""

import ksweep
import torch


def extra_work(n, percent, slowed, **case):
    a = torch.randn(24 + n % 16, 32)
    b = torch.randn(32, 24 + n // 16)
    count = 100 + (percent if case["env"] == "b" and n < slowed else 0)

    def run(a, b):
        for _ in range(count):
            torch.mm(a, b)

    return ksweep.Workload(run, (a, b))
