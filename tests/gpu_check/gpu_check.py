"""`make gpu-check`: runs all that needs a GPU, with no network, and reports as it goes."""

import argparse
import hashlib
import math
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from stage_report import Report, Result
from stages import CORES, ROOT, environment, stages
from verdict_lines import FAILED, MISSED, NEEDS_HARDWARE, PREFIXES

#: Kept back from MINUTES, to stop a command and to write the report.
CLOSING_S = 10
#: A stage does not begin with less time than this.
SHORTEST_STAGE_S = 10
SAVE_EVERY_S = 15
REASON_LINES = 12


def lines_of(process, deadline, between):
    """Its output, until it ends or the deadline passes. `between` is called at each pause."""
    rest = b""
    while (left := deadline - time.monotonic()) > 0:
        between()
        if not select.select([process.stdout], [], [], min(left, 1))[0]:
            if process.poll() is None:
                continue
            break  # A child that it left behind holds the pipe open.
        if not (chunk := os.read(process.stdout.fileno(), 65536)):
            break
        *whole, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in whole)
    if rest:
        yield rest.decode(errors="replace")


def reason_in(lines):
    """From a compiler's or CMake's first error on, or else the end of the output."""
    errors = (i for i, line in enumerate(lines) if re.search(r"\berror: |CMake Error", line))
    first = next(errors, max(0, len(lines) - REASON_LINES))
    return [f"    {line:.300}" for line in lines[first : first + REASON_LINES]]


class StageRun:
    """Runs the steps of one stage, and passes their verdicts on to the report."""

    def __init__(self, name, report, env, deadline):
        self.name, self.report, self.env, self.deadline = name, report, env, deadline
        self.seen = set()
        self.saved = time.monotonic()

    def say(self, line):
        self.seen.update(prefix for prefix in PREFIXES if line.startswith(prefix))
        self.report.add_line(self.name, line)

    def save_now_and_then(self):
        if time.monotonic() > self.saved + SAVE_EVERY_S:
            self.report.archive()
            self.saved = time.monotonic()

    def run(self, stage):
        with self.report.log_of(self.name).open("w", buffering=1) as log:
            for step in stage.steps:
                status = self.run_step(step, log)
                if status is None:
                    return Result.OUT_OF_TIME
                if status != 0 and stage.is_a_chain:
                    break
        if FAILED in self.seen:
            return Result.FAILED
        if MISSED in self.seen:
            return Result.MISSED
        return Result.NEEDS_HARDWARE if NEEDS_HARDWARE in self.seen else Result.PASSED

    def run_step(self, step, log):
        """Its exit status, or None if it ran out of time."""
        command = list(map(str, step.command))
        print("$", *command, file=log)
        if not shutil.which(command[0], path=self.env["PATH"]):
            self.say(f"{FAILED}{command[0]} was not found; install it, or put it on PATH")
            return 127
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=self.env,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            **streams,
        )
        lines, status = [], None
        try:
            for line in lines_of(process, self.deadline, self.save_now_and_then):
                print(line, file=log)
                lines.append(line)
                if line.startswith(PREFIXES) or (step.shows_output and line):
                    self.say(line)
            status = process.wait(max(0, self.deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            pass
        finally:
            if process.poll() is None:  # ksweep's workers end when ksweep does.
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            process.stdout.close()
        if status != 0 and (status is None or not any(x.startswith(FAILED) for x in lines)):
            ending = "ran out of time" if status is None else f"ended with status {status}"
            self.say(f"{'' if status is None else FAILED}{step.title} {ending}:")
            for line in [] if step.shows_output else reason_in(lines):
                self.say(line)
        return status


def run_stages(known, due, report, env, deadline):
    """A stage that fails or hangs does not keep the next from running, unless it is the build."""
    for name in due:
        start = time.monotonic()
        if deadline - start < SHORTEST_STAGE_S:
            return
        limit_s = known[name].limit_s * max(1, 16 / CORES)
        report.begin(name)
        result = StageRun(name, report, env, min(deadline, start + limit_s)).run(known[name])
        report.end(name, result, time.monotonic() - start)
        if name == "build" and result != Result.PASSED:
            return


def source_digest():
    folders = ("cmake", "harness", "kernels", "profiling", "scenarios", "tests")
    files = sorted(p for f in folders for p in (ROOT / f).rglob("*.*") if p.suffix != ".pyc")
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def describe_machine():
    """The GPU and PyTorch, or else why there is no GPU. This process must hold no context."""
    code = "import torch; print(torch.cuda.get_device_name(), 'with PyTorch', torch.__version__)"
    try:
        asked = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
        )
    except subprocess.TimeoutExpired:
        return "", "it did not answer in two minutes"
    return asked.stdout.strip(), asked.stderr.strip().rpartition("\n")[2]


def seconds_of(minutes):
    try:
        seconds = 60 * float(minutes or math.inf)
    except ValueError:
        seconds = math.nan
    if not seconds > CLOSING_S + SHORTEST_STAGE_S:
        sys.exit(f"MINUTES={minutes} must be a number of at least 0.5, such as MINUTES=9")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    for flag in ("--minutes", "--report", "--stages"):
        parser.add_argument(flag, default="")
    options = parser.parse_args()
    deadline = time.monotonic() + seconds_of(options.minutes) - CLOSING_S
    build = options.build.resolve()
    logs = build / "gpu-check/logs"
    known, wanted = stages(build, logs), options.stages.replace(",", " ").split()
    if unknown := [name for name in wanted if name not in known]:
        sys.exit(f"STAGES has no stage {unknown[0]}; choose from {' '.join(known)}")
    folder = Path(options.report or logs.parent).absolute()
    machine, obstacle = describe_machine()
    try:
        report = Report(folder, logs, machine or "no GPU", list(known), source_digest())
    except OSError as error:
        sys.exit(f"cannot write {error.filename}: {error.strerror}. Choose another REPORT or BUILD")
    if not machine:
        report.conclude(f"{sys.executable} finds no GPU ({obstacle}). Name another in PYTHON.")
        return 1

    due = [n for n in known if n == "build" or (n in wanted if wanted else not report.is_done(n))]
    report.forget(due)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run_stages(known, due, report, environment(build), deadline)
    except KeyboardInterrupt:
        print("Interrupted.")
    rest = " ".join(name for name in due if name != "build" and not report.has_ended(name))
    report.conclude(f'For the rest, run this again with STAGES="{rest}".' if rest else "")
    return int(any(report.has_fault(name) for name in due))


if __name__ == "__main__":
    sys.exit(main())
