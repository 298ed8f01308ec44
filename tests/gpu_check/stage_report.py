"""The report of `make gpu-check`, which is whole and up to date whenever the check is killed."""

import contextlib
import enum
import json
import shutil
import tarfile

from verdict_lines import FAILED, MISSED


class Result(str, enum.Enum):
    NOT_RUN = "not run"
    UNFINISHED = "unfinished"
    OUT_OF_TIME = "out of time"
    FAILED = "FAILED"
    MISSED = "MISSED a target"
    NEEDS_HARDWARE = "ran, but needs hardware"
    PASSED = "passed"


DONE = (Result.PASSED, Result.NEEDS_HARDWARE)
FAULTS = (Result.FAILED, Result.MISSED)


class Report:
    """It keeps the stages of earlier checks that had the same source and the same machine."""

    def __init__(self, folder, logs, machine, names, source):
        self.folder, self.logs, self.machine = folder, logs, machine
        self.key, self.conclusion = f"{source} on {machine}", ""
        self.stages = dict.fromkeys(names)
        self.forget(names)
        saved = logs / "state.json"
        earlier = json.loads(saved.read_text()).get(self.key) if saved.exists() else None
        if earlier is None:
            shutil.rmtree(logs, ignore_errors=True)
        self.stages |= earlier or {}
        for path in (folder, logs):
            path.mkdir(parents=True, exist_ok=True)
        self.write()
        print(f"GPU check on {machine}", flush=True)

    def log_of(self, name):
        return self.logs / f"{name}.log"

    def is_done(self, name):
        return self.stages[name]["result"] in DONE

    def has_fault(self, name):
        """Running out of time is none, but for the build, without which nothing was checked."""
        if name == "build":
            return not self.is_done(name)
        return any(line.startswith((FAILED, MISSED)) for line in self.stages[name]["lines"])

    def has_ended(self, name):
        return self.stages[name]["result"] in (*DONE, *FAULTS)

    def forget(self, names):
        for name in names:
            self.stages[name] = {"result": Result.NOT_RUN, "seconds": "", "lines": []}

    def begin(self, name):
        print(f"== {name}", flush=True)
        self.stages[name]["result"] = Result.UNFINISHED
        self.write()

    def add_line(self, name, line):
        print(line, flush=True)
        self.stages[name]["lines"].append(line)
        self.write()

    def end(self, name, result, seconds):
        print(f"== {name}: {result.value} in {seconds:.0f} s", flush=True)
        self.stages[name] |= {"result": result, "seconds": round(seconds)}
        self.write()
        self.archive()

    def conclude(self, conclusion):
        self.conclusion = conclusion
        self.write()
        self.archive()
        results = (f"{n}: {Result(stage['result']).value}" for n, stage in self.stages.items())
        print("== " + "; ".join(results))
        print(*filter(None, [conclusion, f"The report is {self.folder / 'report.md'}"]), sep="\n")

    def write(self):
        lines = [
            f"# GPU check on {self.machine}",
            "",
            "| Stage | Result | Seconds |",
            "|---|---|--:|",
        ]
        for name, stage in self.stages.items():
            lines.append(f"| {name} | {Result(stage['result']).value} | {stage['seconds']} |")
        lines += ["", self.conclusion] if self.conclusion else []
        for name, stage in self.stages.items():
            lines += ["", f"## {name}", "", "```", *stage["lines"], "```"] if stage["lines"] else []
        replace(self.folder / "report.md", lambda path: path.write_text("\n".join(lines) + "\n"))
        replace(
            self.logs / "state.json", lambda p: p.write_text(json.dumps({self.key: self.stages}))
        )

    def archive(self):
        def pack(path):
            with tarfile.open(path, "w:gz", compresslevel=3) as archive:
                for file in sorted(self.logs.rglob("*")):
                    with contextlib.suppress(FileNotFoundError):  # A run replaces its files.
                        archive.add(file, file.relative_to(self.logs.parent), recursive=False)

        replace(self.folder / "logs.tar.gz", pack)


def replace(path, write):
    draft = path.with_name(path.name + ".draft")
    write(draft)
    draft.replace(path)
