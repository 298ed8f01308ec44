"""Drives the built program as a user would."""

import json
import os
import subprocess
import time
import uuid
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KSWEEP_BUILD", ROOT / "build"))
KSWEEP = BUILD / "bin/ksweep"
FAULTS = f"{BUILD}/tests/faults.so:faults"
PYTHON_FAULTS = f"{ROOT}/tests/support/faults.py:faults"
INSTANT = BUILD / "tests/instant_worker"
HAS_CUDA = "for CUDA" in (BUILD / "lib/ksweep/summary.txt").read_text()
IS_SIMULATED = "SIMULATED_GPU_ID" in os.environ


def with_warm_pythons(env):
    """The same variables, with a PYTHONPATH that has warm/sitecustomize.py."""
    paths = [*env.get("PYTHONPATH", "").split(os.pathsep), str(ROOT / "tests/support/warm")]
    return {**env, "PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, paths)))}


def lasting_source(name, text):
    """A file whose path is the same in every run, so that ksweep's cache spares a compilation."""
    path = BUILD / "tests/sources" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "waited for two minutes"
        time.sleep(0.01)


class Product:
    """Runs ksweep in a directory, and marks its processes so that survivors can be found."""

    def __init__(self, directory):
        self.directory = directory
        self.output = directory / "run"
        self.gate = directory / "gate"
        self.device = "cpu"
        self.env = {**os.environ, "TEST_MARK": uuid.uuid4().hex, "GATE": str(self.gate)}

    def start(self, *arguments, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        command = [KSWEEP, *map(str, arguments)]
        env = with_warm_pythons(self.env)
        return subprocess.Popen(command, cwd=self.directory, env=env, **streams | options)

    def __call__(self, *arguments, status=0):
        process = self.start(*arguments)
        stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def arguments(self, what, *flags, **axes):
        """A short sweep. An axis whose name is a keyword takes an underscore: pass_."""
        words = ["run", what, "-o", self.output, "--device", self.device, "--budget", "1ms"]
        for name, values in axes.items():
            words += ["-a", f"{name.rstrip('_')}={values}"]
        return [*words, *flags]

    def anew(self):
        """The same, with a new directory for the next run."""
        self.output = self.output.with_name(self.output.name + "_")
        return self

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, what, *flags, status=0, **axes):
        return self(*self.arguments(what, *flags, **axes), status=status)

    def refusal(self, *arguments):
        """The one line with which ksweep refuses."""
        result = self(*arguments, status=2)
        assert result.stdout == ""
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    def export(self, name, *flags):
        self("export", self.output, "-o", name, *flags)
        return self.directory / name

    def cases(self):
        return json.loads(self.export("cases.json").read_text())["cases"]

    def column(self, name):
        return [case[name] for case in self.cases()]

    def journal(self):
        lines = (self.output / "journal.jsonl").read_text().splitlines()
        return [json.loads(line)["record"] for line in lines]

    def rewrite_journal(self, records):
        with (self.output / "journal.jsonl").open("w") as file:
            for text in map(json.dumps, records):
                print(f'{{"crc32":"{zlib.crc32(text.encode()):08x}","record":{text}}}', file=file)

    def git(self, *arguments):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *author, *arguments]
        return subprocess.check_output(command, cwd=self.directory, text=True).strip()

    def commit(self):
        """Makes the directory a repository, and commits all of it but the runs."""
        self.git("init", "-q")
        self.write(".git/info/exclude", "/run*\n/cache\n__pycache__\n")
        self.git("add", ".")
        self.git("commit", "-q", "--allow-empty", "-m", "A step")
        return self.git("rev-parse", "HEAD")

    def timed(self):
        """The records of every journal, in the order in which they were made."""
        lines = [p.read_text().splitlines()[1:] for p in self.output.glob("journal*.jsonl")]
        records = [json.loads(line)["record"] for own in lines for line in own]
        return sorted(records, key=lambda record: record["ended_ns"])

    def processes(self):
        mark = f"TEST_MARK={self.env['TEST_MARK']}".encode()
        found = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            try:
                if mark in environ.read_bytes():
                    found.append(int(environ.parent.name))
            except OSError:
                continue
        return found

    def wait_at_gate(self):
        """The worker's pid, once it is inside a case with mode=gate."""
        reached = self.gate.with_suffix(".reached")
        wait_until(lambda: reached.exists() and reached.read_text())
        return int(reached.read_text())
