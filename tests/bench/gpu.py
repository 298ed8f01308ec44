"""The figures that need a GPU: gpu.py BUILD [NAME...]."""

import statistics

from running import main, report, sweep


def spin(build):
    (case,), _ = sweep(build, "spin", "--trace", device="cuda", us=100)
    ratio = case["time_ms"] / case["trace_kernel_ms"]
    figure = f"A 100 us kernel reads {case['time_ms'] * 1e3:.2f} us, {ratio:.3f} of CUPTI's time"
    return report(figure, "within 2%", abs(ratio - 1) <= 0.02)


def do_bench(build):
    """Triton flushes the cache before each call, so ours is the cold case."""
    import torch
    from triton.testing import do_bench

    a, b = (torch.randn(2048, 2048, device="cuda") for _ in "ab")
    ratios = []
    for _ in range(5):
        (case,), _ = sweep(build, "matmul", device="cuda", m=2048, k=2048, n=2048, cache="cold")
        ratios.append(case["time_ms"] / do_bench(lambda: a @ b, return_mode="median"))
    ratio = statistics.median(ratios)
    figure = f"A 2048 x 2048 mm, over do_bench's time: {ratio:.3f} (median of {len(ratios)} pairs)"
    return report(figure, "within 3%", abs(ratio - 1) <= 0.03)


if __name__ == "__main__":
    main(spin, do_bench)
