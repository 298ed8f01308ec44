"""Our Householder product on the CPU, against its peers and against a matrix product."""

import re
import statistics
import tempfile
from pathlib import Path

from running import CELLS, PEER, PEER_SETUP, report, sweep

DTYPES = ("float32", "float64")
NEIGHBOURS = [
    (1, 5, 3),
    (1, 63, 17),
    (1, 250, 249),
    (1, 1000, 33),
    (1, 1999, 127),
    (31, 65, 63),
    (33, 255, 30),
    (100, 500, 3),
    (500, 33, 31),
    (2000, 3, 3),
    (2047, 17, 7),
]
TRAINING = """
layer = torch.nn.Linear(n, n)
if way == "ksweep":
    torch.nn.utils.parametrize.register_parametrization(layer, "weight", Orthogonal())
else:
    torch.nn.utils.parametrizations.orthogonal(layer, "weight", way, use_trivialization=False)
optimizer, x = torch.optim.SGD(layer.parameters(), 1e-3), torch.randn(64, n)
"""


def race(build, cells):
    """Prints a table. Gives the speed-ups over aten, and over the faster peer."""
    print("| b | d | r | ksweep | with tau | aten | torch-householder | over aten | over both |")
    print("|--:" * 9 + "|")
    impls = ("ksweep", "ksweep_tau")
    over_aten, over_both = ({impl: [] for impl in impls} for _ in range(2))
    peer = ("--setup", PEER_SETUP, "--env", f"peer={build}/tools")
    for b, d, r in cells:
        shape = {"b": b, "d": d, "r": r}
        cases, _ = sweep(
            build, "householder", impl="ksweep,ksweep_tau,aten", pass_="fwd_bwd", **shape
        )
        assert all(case["checked"] for case in cases), cases
        cases += sweep(build, PEER, *peer, **shape)[0]
        *ours, aten, theirs = times = [case["time_ms"] for case in cases]
        for impl, time in zip(impls, ours, strict=True):
            over_aten[impl].append(aten / time)
            over_both[impl].append(min(aten, theirs) / time)
        ratios = f"{over_aten['ksweep'][-1]:.1f} | {over_both['ksweep'][-1]:.1f}"
        print(f"| {b} | {d} | {r} | {' | '.join(f'{t:.4g}' for t in times)} | {ratios} |")
    means = [statistics.geometric_mean(over["ksweep_tau"]) for over in (over_aten, over_both)]
    print("With tau: {:.1f}x over aten, {:.1f}x over the faster peer".format(*means))
    return over_aten["ksweep"], over_both["ksweep"]


def householder(build):
    over_aten, over_both = race(build, CELLS)
    mean, least = statistics.geometric_mean(over_aten), min(over_aten)
    figure = f"Against aten: geometric mean {mean:.1f}x, least {least:.1f}x"
    met = report(figure, "100x and 6x", mean >= 100 and least >= 6)
    mean = statistics.geometric_mean(over_both)
    return report(f"Against the faster peer: {mean:.1f}x", "20x", mean >= 20) and met


def neighbours(build):
    mean = statistics.geometric_mean(race(build, NEIGHBOURS)[1])
    return report(f"At odd sizes, against the faster peer: {mean:.1f}x", "20x", mean >= 20)


def utilisation(build):
    met = True
    for d, r, target in ((1024, 1024, 0.85), (2048, 128, 0.65)):
        shares = []
        for _ in range(7):
            (ours,), _ = sweep(build, "householder", pass_="fwd_bwd", b=1, d=d, r=r)
            (mm,), _ = sweep(build, "matmul", m=1024, k=1024, n=1024)
            shares.append((6 * d * r**2 - 2 * r**3) / ours["time_ms"] * 1e3 / mm["flops_per_s"])
        share = statistics.median(shares)
        figure = f"1 x {d} x {r} reaches {share:.0%} of mm's {mm['flops_per_s'] / 1e9:.0f} GFLOP/s"
        met &= report(figure, f"{target:.0%}", share >= target)
    return met


def threads(build):
    met = True
    for b, d, r in ((512, 32, 32), (1, 1024, 1024)):
        gains = []
        for _ in range(7):
            cases, _ = sweep(build, "householder", pass_="fwd_bwd", b=b, d=d, r=r, threads="1,2")
            gains.append(cases[0]["time_ms"] / cases[1]["time_ms"])
        gain = statistics.median(gains)
        met &= report(f"Two threads at {b} x {d} x {r}: {gain:.2f}x", "1.7x", gain >= 1.7)
    return met


def training(build):
    """It times the parametrization that the manual prints."""
    page = (Path(__file__).parents[2] / "docs/reference/householder.md").read_text()
    setup = re.search(r"(?s)# orthogonal\.py\n(.*?)```", page)[1] + TRAINING
    step = "--stmt=optimizer.zero_grad(); layer(x).sin().sum().backward(); optimizer.step()"
    gains = {}
    for n in (64, 256, 512):
        (ours, theirs), _ = sweep(build, step, "--setup", setup, way="ksweep,householder", n=n)
        gains[n] = theirs["time_ms"] / ours["time_ms"]
        print(f"| {n} | {theirs['time_ms']:.3g} | {ours['time_ms']:.3g} | {gains[n]:.0f}x |")
    least = min(gains.values())
    return report(f"A training step is at least {least:.1f}x faster", "faster", least > 1)


def accuracy(build):
    with tempfile.NamedTemporaryFile("w") as cells:
        print("b d r", *("{} {} {}".format(*cell) for cell in CELLS), sep="\n", file=cells)
        cells.flush()
        flags = ("--cases", cells.name, "--samples", "1")
        cases, _ = sweep(build, "householder", *flags, dtype="float32,float64")
    single, double = (max(c["error"] for c in cases if c["case"]["dtype"] == t) for t in DTYPES)
    figure = f"max |Q^T Q - I|: {single:.1e} in float32, {double:.1e} in float64"
    return report(figure, "5e-6 and 1e-14", single < 5e-6 and double < 1e-14)


def memory(build):
    (case,), _ = sweep(build, "householder", pass_="fwd_bwd", b=1, d=32768, r=16)
    peak = case["peak_bytes"] / 2**20
    return report(f"Peak memory at b=1, d=32768, r=16: {peak:.1f} MiB", "under 100", peak < 100)
