"""Our matrix exponential on the CPU, against its peers and against a matrix product."""

import math
import re
import statistics
import subprocess
from pathlib import Path

from running import EXPONENTIAL_CELLS, report, sweep

ROOT = Path(__file__).parents[2]
PYTHON_PEERS = Path(__file__).with_name("exponential_peers.py")
NEIGHBOURS = [
    (1, 5),
    (1, 17),
    (1, 63),
    (1, 250),
    (7, 129),
    (31, 15),
    (33, 65),
    (500, 9),
    (500, 31),
    (2000, 5),
]
TRAINING = """
layer = torch.nn.Linear(n, n)
if way == "ksweep":
    torch.nn.utils.parametrize.register_parametrization(layer, "weight", Exponential())
else:
    torch.nn.utils.parametrizations.orthogonal(layer)
optimizer, x = torch.optim.SGD(layer.parameters(), 1e-3), torch.randn(64, n)
"""


def _race(build, cells):
    """Prints a table. Gives the speed-ups over ATen and over the faster peer, and the peaks."""
    print("| b | d | ksweep | aten | plain | over aten | over both |\n" + "|--:" * 7 + "|")
    rows = []
    for b, d in cells:
        flags = ("--compare", "impl", "--replicates", "3", "--max-replicates", "3")
        cases, _ = sweep(
            build, "matrix_exp", *flags, impl="ksweep,aten,plain", pass_="fwd_bwd", b=b, d=d
        )
        assert all(case["checked"] for case in cases), cases
        ours, aten, plain = times = [case["time_ms"] for case in cases]
        rows.append(
            (aten / ours, min(aten, plain) / ours, cases[0]["peak_bytes"] / cases[1]["peak_bytes"])
        )
        texts = [f"{time:.3g}" for time in times] + [f"{ratio:.1f}" for ratio in rows[-1][:2]]
        print(f"| {b} | {d} | {' | '.join(texts)} |")
    return zip(*rows, strict=True)


def exponential(build):
    over_aten, over_both, peaks = _race(build, EXPONENTIAL_CELLS)
    mean, least = statistics.geometric_mean(over_aten), min(over_aten)
    met = report(
        f"Against ATen: {mean:.1f}x, least {least:.1f}x", "10x and 3x", mean >= 10 and least >= 3
    )
    mean = statistics.geometric_mean(over_both)
    met &= report(f"Against the faster of ATen and plain: {mean:.1f}x", "3.5x", mean >= 3.5)
    return report(f"Peak memory: at most {max(peaks):.2f} of ATen's", "1", max(peaks) <= 1) and met


def exponential_neighbours(build):
    over_aten, over_both, _ = _race(build, NEIGHBOURS)
    means = map(statistics.geometric_mean, (over_aten, over_both))
    figure = "At odd sizes: {:.1f}x over ATen, {:.1f}x over both".format(*means)
    return report(f"{figure}, least {min(over_aten):.1f}x", "3x in each", min(over_aten) >= 3)


def _python(build, *words):
    command = [build / "tools/bin/python", PYTHON_PEERS, build, *words]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def exponential_jax(build):
    if not (ratios := list(map(float, _python(build, "jax")))):
        print("JAX is not timed: it is not installed beside the tools.\n")
        return True
    figure = f"{statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.2f}x"
    return report(f"From Python, against JAX under jit: {figure}", "over 1x", min(ratios) > 1)


def exponential_accuracy(build):
    ratios = list(map(float, _python(build, "errors")))
    figure = f"Errors are {min(ratios):.2g} to {max(ratios):.2g} of ATen's, or of two roundings"
    return report(figure, "at most 1", max(ratios) <= 1)


def exponential_utilisation(build):
    (products,) = map(int, _python(build, "products"))
    shares = []
    for _ in range(5):
        (ours,), _ = sweep(
            build, "matrix_exp", "--samples", "3", impl="ksweep", pass_="fwd_bwd", b=1, d=1024
        )
        (mm,), _ = sweep(build, "matmul", m=1024, k=1024, n=1024)
        shares.append(products * mm["time_ms"] / ours["time_ms"])
    share = statistics.median(shares)
    figure = f"The {products} products of 1 x 1024 run at {share:.0%} of mm's speed"
    return report(figure, "85%", share >= 0.85)


def exponential_threads(build):
    met = True
    for b, d in ((512, 32), (1, 1024)):
        runs = (
            sweep(build, "matrix_exp", impl="ksweep", pass_="fwd_bwd", b=b, d=d, threads="1,2")[0]
            for _ in range(5)
        )
        gain = statistics.median(one["time_ms"] / two["time_ms"] for one, two in runs)
        met &= report(f"Two threads at {b} x {d}: {gain:.2f}x", "1.7x", gain >= 1.7)
    return met


def exponential_training(build):
    """It times the parametrization that the manual prints."""
    page = (ROOT / "docs/reference/matrix-exp.md").read_text()
    setup = re.search(r"(?s)# exponential\.py\n(.*?)```", page)[1] + TRAINING
    step = "--stmt=optimizer.zero_grad(); layer(x).sin().sum().backward(); optimizer.step()"
    least = math.inf
    for n in (64, 256, 512):
        (ours, theirs), _ = sweep(build, step, "--setup", setup, way="ksweep,pytorch", n=n)
        least = min(least, gain := theirs["time_ms"] / ours["time_ms"])
        print(f"| {n} | {theirs['time_ms']:.3g} | {ours['time_ms']:.3g} | {gain:.1f}x |")
    return report(f"A training step is at least {least:.1f}x faster", "faster", least > 1)
