"""Tunes the paths of our matrix exponential, and races it against its peers."""

import statistics
from collections import defaultdict

from running import EXPONENTIAL_CELLS
from runs import BUILD, FOLDER, only_ok, sweep
from verdict_lines import IS_SIMULATED, attempt, say_time

CELLS = EXPONENTIAL_CELLS[:2] if IS_SIMULATED else EXPONENTIAL_CELLS
#: ATen and cuBLAS's path wait for the GPU, so they allow no better method.
FLAGS = ("--method", "events", "--budget", "1ms" if IS_SIMULATED else "50ms")


def times_by_cell(name, what, arm, *flags, **axes):
    listing = FOLDER / "exponential.csv"
    listing.write_text("b,d\n" + "".join(f"{b},{d}\n" for b, d in CELLS))
    times = defaultdict(dict)
    for case in only_ok(
        sweep(name, what, "--cases", listing, *FLAGS, *flags, pass_="fwd_bwd", **axes)
    ):
        times[case["case"]["b"], case["case"]["d"]][case["case"][arm]] = case["time_ms"]
    return times


def race():
    times = times_by_cell("exponential", "matrix_exp", "impl", impl="ksweep,aten,plain")
    for cell, own in times.items():
        say_time(f"{cell}, in ms", ", ".join(f"{name} {ms:.4g}" for name, ms in own.items()))
    mean = statistics.geometric_mean(own["aten"] / own["ksweep"] for own in times.values())
    say_time("ATen's exponential / ours, as a geometric mean", f"{mean:.1f}x", "10x", mean >= 10)


def tune():
    what, paths = BUILD / "tests/matrix_exp_paths.so", "chosen,registers,shared,blas"
    flags = ("--over", "path", "--replicates", "3", "--max-replicates", "3")
    times = times_by_cell("exponential_paths", what, "path", *flags, verb="tune", path=paths)
    losses = {cell: own["chosen"] / min(own.values()) for cell, own in times.items()}
    worst = max(losses, key=losses.get)
    figure = (
        f"{statistics.geometric_mean(losses.values()):.2f}x, and {losses[worst]:.2f}x at {worst}"
    )
    say_time("the exponential's path that our rule chooses / the best path", figure)


if __name__ == "__main__":
    for job in (race, tune):
        attempt(job.__name__, job)
