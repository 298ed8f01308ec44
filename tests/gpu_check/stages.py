"""What `make gpu-check` runs. The stages that say most about the product come first."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OFFLINE = ROOT / ".offline"
CORES = min(len(os.sched_getaffinity(0)), 16)


class Step(NamedTuple):
    title: str
    command: list
    shows_output: bool = False  #: All of it, and not only the lines of verdict_lines.py.


class Stage(NamedTuple):
    steps: list
    limit_s: float  #: On 16 cores. It is well over what the stage should take, and ends a hang.
    is_a_chain: bool = False  #: Each step needs the one before it.


def environment(build):
    modules = [HERE, ROOT / "tests/bench", OFFLINE / "python", os.environ.get("PYTHONPATH")]
    programs = [build / "tools/bin", os.environ["PATH"], Path(sys.executable).parent]
    return os.environ | {
        "KSWEEP_BUILD": str(build),
        "KSWEEP_REQUIRE_GPU": "1",
        "PATH": os.pathsep.join(map(str, [*programs, OFFLINE / "python/bin"])),
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, modules))),
        "PYTHONUNBUFFERED": "1",
    }


def build_steps(build):
    configure = ["cmake", "-S", ROOT, "-B", build, f"-DKSWEEP_PYTHON={sys.executable}"]
    if not (build / "CMakeCache.txt").exists():
        configure += ["-G", "Ninja"]  # Under Make, each library waits for those that it links.
    if OFFLINE.exists():
        configure += [f"-DCMAKE_PREFIX_PATH={OFFLINE}/usr", f"-DKSWEEP_DOWNLOAD_DIR={OFFLINE}"]
    return [
        Step("configuring", configure),
        Step("compiling", ["cmake", "--build", build, "-j", CORES, "-t", "all", "for_gpu_check"]),
        Step("the summary", ["cat", build / "lib/ksweep/summary.txt"], shows_output=True),
    ]


def pytest_step(*selection, alone=False):
    """Tests spend most of their time starting processes, so several can share the GPU."""
    python = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "live_results"]
    return Step("pytest", [*python, "-n", 0 if alone else min(CORES, 6), *selection])


def stages(build, logs):
    """Runs go into `logs`, and so into the archive."""

    def script(name, *words):
        return Step(name, [sys.executable, HERE / name, build, logs, *words])

    doctor = Step("doctor", [build / "bin/ksweep", "doctor", "--device", "cuda"], shows_output=True)
    timing, with_ratios = "tests/gpu/test_gpu_timing.py", "all_the_work_of_a_call or doctor"
    answers = (
        "tests/gpu/test_gpu_answers.py",
        "tests/e2e/test_operator.py",
        "tests/e2e/test_matrix_exp.py",
        "tests/gpu/test_gpu_models.py",
    )
    return {
        "build": Stage(build_steps(build), 360, is_a_chain=True),
        "sweep": Stage([script("main_job.py")], 150),
        "timers": Stage([script("outside_timers.py")], 200),
        "script": Stage([script("script_both_ways.py")], 90),
        "doctor": Stage([doctor], 60),
        "switches": Stage([pytest_step("tests/gpu/test_gpu_switches.py")], 120),
        "faults": Stage([pytest_step("tests/gpu/test_gpu_faults.py")], 120),
        "methods": Stage([script("methods.py")], 120),
        "sanitizer": Stage([pytest_step("tests/gpu/test_gpu_sanitizer.py")], 150),
        "answers": Stage([pytest_step(*answers)], 180),
        "large": Stage([script("large_checks.py")], 420),
        "timing": Stage(
            [
                pytest_step(timing, "-k", f"not ({with_ratios})"),
                pytest_step(timing, "-k", with_ratios, alone=True),
            ],
            240,
        ),
        "tune": Stage([script("householder_speed.py", "tune")], 180),
        "autotune": Stage([script("autotune_both_ways.py")], 240),
        "counters": Stage([pytest_step("tests/gpu/test_gpu_nsight.py", alone=True)], 240),
        "exponential": Stage([script("exponential_speed.py")], 180),
        "bench": Stage([script("householder_speed.py", "race")], 240),
    }
