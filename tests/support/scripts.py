"""Benchmark scripts of each style, as users write them, with faults that variables switch on."""

ARMS = """
import ctypes, os, sys, time, torch

def log(text):
    with open(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), "a") as file:
        print(text, file=file)

def kernel(arm, x):
    fault = FAULTS.get((arm, len(x)))
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "hang":
        time.sleep(600)
    if fault == "oom":
        torch.empty(2**50)
    if fault == "raise":
        raise ValueError("no such size")
    if fault == "gate" and not os.path.exists(os.environ["GATE"]):
        with open(os.environ["GATE"] + ".reached", "w") as file:
            file.write(str(os.getpid()))
        time.sleep(600)
    if (arm, len(x)) not in CALLED:
        CALLED.add((arm, len(x)))
        log(f"call {arm} {len(x)}")
    if arm == "torch":
        return x.softmax(-1)
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True) * (1.05 if arm == "off" else 1)

CALLED = set()
log("start")
"""

STYLES = {
    "perf_report": """
import triton.testing

@triton.testing.perf_report(triton.testing.Benchmark(
    x_names=["n"], x_vals=SIZES, line_arg="arm", line_vals=NAMES, line_names=NAMES,
    plot_name="", args={}))
def bench(n, arm):
    x = torch.randn(n, 16)
    ms = triton.testing.do_bench(lambda: kernel(arm, x), return_mode="median")
    print("RESULT", n, arm, ms)
    return ms

if __name__ == "__main__":
    bench.run()
""",
    "loop": """
from triton.testing import do_bench

def measure(function, *arguments):
    return do_bench(lambda: function(*arguments), quantiles=[0.5, 0.2])[0]

for arm in NAMES:
    for n in SIZES:
        x = torch.randn(n, 16)
        ms = measure(kernel, arm, x)
        print("RESULT", n, arm, ms)
""",
    "timer": """
from torch.utils import benchmark

results = []
for n in SIZES:
    x = torch.randn(n, 16)
    for arm in NAMES:
        labels = {"sub_label": str(n), "description": arm}
        timer = benchmark.Timer("kernel(arm, x)", globals=globals(), **labels)
        results.append(timer.blocked_autorange())
        print(results[-1])
        print("RESULT", n, arm, results[-1].median * 1e3)
benchmark.Compare(results).print()
""",
}


def script(style, names=("off", "torch", "mine"), sizes=(8, 32), faults=None):
    return f"NAMES, SIZES, FAULTS = {[*names]}, {[*sizes]}, {faults or {}}\n{ARMS}{STYLES[style]}"


def run_script(ksweep, text, *flags, status=0, **axes):
    ksweep.write("bench.py", text)
    return ksweep.run("--script=bench.py", *flags, status=status, **axes)


def ran(ksweep):
    return [case for case in ksweep.cases() if case["outcome"] != "skipped"]


def by_size_and_arm(ksweep):
    def key(labels):
        return int(labels.get("n") or labels["sub_label"]), labels.get("arm") or labels[
            "description"
        ]

    return {key(case["case"]): case for case in ran(ksweep)}


def printed(result):
    """The times that the script printed, each of which it must have printed once."""
    rows = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith("RESULT")]
    times = {(int(n), arm): float(ms) for n, arm, ms in rows}
    assert len(times) == len(rows)
    return times


def logged(ksweep):
    """What the script has logged since the last call."""
    path = ksweep.directory / "log"
    lines = path.read_text().splitlines()
    path.unlink()
    return lines
