"""What the supervisor costs on large sweeps, over a worker that does nothing."""

import statistics
import subprocess
import sys
import tempfile

from running import report, sweep

# A child's ru_maxrss starts at its parent's, so the parent is a new, small process.
TIMED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def timed(*command):
    """Seconds, and the peak MiB of the process."""
    printed = subprocess.check_output([sys.executable, "-S", "-c", TIMED, *command])
    return tuple(map(float, printed.split()))


def steps(build, cases):
    ksweep, worker = build / "bin/ksweep", build / "tests/instant_worker"
    axes = f"-a b=1..10 -a d=1..100 -a r=1..{cases // 1000} --samples 20".split()
    with tempfile.TemporaryDirectory() as folder:
        run = [ksweep, "run", "--stmt", "b, d, r", "--env", f"e={worker}", *axes, "-o", folder]
        commands = {"resume": run, "export": [ksweep, "export", folder, "-o", f"{folder}/e.pth"]}
        found = {"plan": min(timed(*run, "--dry-run") for _ in range(5)), "run": timed(*run)}
        return found | {
            name: min(timed(*words) for _ in range(3)) for name, words in commands.items()
        }


def scale(build):
    small, large = steps(build, 10_000), steps(build, 100_000)
    growth = {name: large[name][0] / small[name][0] for name in ("plan", "resume", "export")}
    listed = ", ".join(f"{name} {factor:.1f}x" for name, factor in growth.items())
    resume, each = large["resume"][0], large["run"][0] / 100_000 * 1e3
    peak = max(mebibytes for _, mebibytes in large.values())
    met = [
        report(f"From 10,000 to 100,000 cases: {listed}", "12x", max(growth.values()) <= 12),
        report(f"Resuming 100,000 takes {resume:.1f} s", "under 5", resume < 5),
        report(f"The supervisor peaks at {peak:.0f} MiB", "under 300", peak < 300),
        report(f"The harness costs {each:.2f} ms a case", "under 1.5", each < 1.5),
    ]
    return all(met)


def jobs(build):
    def wall(count):
        flags = ("--samples", "40", "--jobs", count)
        return sweep(
            build, "aten::mm", "--args", "randn(m, 512), randn(512, 512)", *flags, m="400..499"
        )[1]

    gain = statistics.median(wall("1") / wall("2") for _ in range(3))
    return report(f"Two workers finish {gain:.2f}x sooner", "1.8x", gain >= 1.8)
