"""The figures that need a GPU: gpu.py BUILD [NAME...]."""

import importlib.util
import statistics
from pathlib import Path

import torch
from running import CELLS, PEER, PEER_SETUP, main, report, sweep


def spin(build):
    met = []
    for method in ("auto", "graph", "cupti"):
        (case,), _ = sweep(build, "spin", "--trace", "--method", method, device="cuda", us=100)
        ratio = case["time_ms"] / case["trace_kernel_ms"]
        figure = f"By {case['method']}, a 100 us kernel reads {ratio:.3f} of its time in a trace"
        met.append(report(figure, "within 2%", abs(ratio - 1) <= 0.02))
    return all(met)


def streams(build):
    modes = ("current", "forked", "joined", "stream_0", "unjoined")
    met = []
    for method in ("auto", "graph", "cupti"):
        work = build / "tests/gpu_work.so"
        cases, _ = sweep(build, work, "--method", method, device="cuda", mode=",".join(modes))
        ratios = [case["time_ms"] / cases[0]["time_ms"] for case in cases[1:]]
        each = ", ".join(f"{m} {r:.3f}" for m, r in zip(modes[1:], ratios, strict=True))
        figure = f"With --method {method}, a kernel elsewhere over one on the timed stream: {each}"
        met.append(report(figure, "0.95 to 1.25", min(ratios) >= 0.95 and max(ratios) <= 1.25))
    return all(met)


def cupti(build):
    x = torch.eye(512, device="cuda") * 3
    torch.matrix_exp(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            torch.matrix_exp(x)
        torch.cuda.synchronize()
    on_gpu = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    theirs_ms = sum(event.time_range.elapsed_us() for event in on_gpu) / 20e3
    setup = "x = torch.eye(512, device=device) * 3"
    flags = ("--setup", setup, "--method", "cupti")
    (case,), _ = sweep(build, "--stmt=torch.matrix_exp(x)", *flags, device="cuda")
    ratio = case["time_ms"] / theirs_ms
    figure = f"matrix_exp by cuda_cupti, over its kernels and copies in torch.profiler: {ratio:.3f}"
    return report(figure, "within 5%", abs(ratio - 1) <= 0.05)


def do_bench(build):
    """Triton flushes the cache before each call, so ours is the cold case."""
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
    print("| b | d | r | ksweep, ms | with tau | compiled WY | faster peer | ratio |")
    print("|--:" * 8 + "|")
    compiled_wy = Path(__file__).with_name("compiled_wy.py")
    ratios = []
    for b, d, r in CELLS:
        shape = {"device": "cuda", "b": b, "d": d, "r": r}
        flags = ("--method", "events")  # ATen's backward allows no better one.
        cases, _ = sweep(
            build, "householder", *flags, impl="ksweep,ksweep_tau,aten", pass_="fwd_bwd", **shape
        )
        if has_peer:
            cases += sweep(build, PEER, "--setup", PEER_SETUP, *flags, **shape)[0]
        (compiled,), _ = sweep(build, compiled_wy, *flags, **shape)
        ours, with_tau, *peers = (case["time_ms"] for case in cases)
        ratios.append(min(peers) / ours)
        times = " | ".join(f"{t:.4g}" for t in (ours, with_tau, compiled["time_ms"], min(peers)))
        print(f"| {b} | {d} | {r} | {times} | {ratios[-1]:.1f} |")
    mean = statistics.geometric_mean(ratios)
    peer = "the faster peer" if has_peer else "aten alone (torch-householder is not installed)"
    return report(f"Against {peer}: geometric mean {mean:.1f}x", "10x", mean >= 10)


if __name__ == "__main__":
    print(f"On the {torch.cuda.get_device_name()}\n")
    main(spin, streams, cupti, do_bench, householder)
