"""The figures that need a GPU: gpu.py BUILD [NAME...]."""

import importlib.util
import statistics

from running import CELLS, PEER, PEER_SETUP, main, report, sweep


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


def householder(build):
    has_peer = importlib.util.find_spec("torch_householder") is not None
    print("| b | d | r | ksweep, ms | wy, ms | faster peer, ms | ratio |\n" + "|--:" * 7 + "|")
    ratios = []
    for b, d, r in CELLS:
        shape = {"device": "cuda", "b": b, "d": d, "r": r}
        flags = ("--method", "events")  # ATen's backward allows no better one.
        cases, _ = sweep(
            build, "householder", *flags, impl="ksweep,wy,aten", pass_="fwd_bwd", **shape
        )
        if has_peer:
            cases += sweep(build, PEER, "--setup", PEER_SETUP, *flags, **shape)[0]
        ours, wy, *peers = (case["time_ms"] for case in cases)
        ratios.append(min(peers) / ours)
        print(f"| {b} | {d} | {r} | {ours:.3g} | {wy:.3g} | {min(peers):.4g} | {ratios[-1]:.1f} |")
    mean = statistics.geometric_mean(ratios)
    peer = "the faster peer" if has_peer else "aten alone (torch-householder is not installed)"
    return report(f"Against {peer}: geometric mean {mean:.1f}x", "10x", mean >= 10)


if __name__ == "__main__":
    main(spin, do_bench, householder)
