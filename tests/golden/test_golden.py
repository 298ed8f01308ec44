"""What users and their programs see, word for word.

Each `NAME.txt` is a transcript: commands, each followed by its exit status and all that it printed
or wrote. KSWEEP_UPDATE_GOLDEN=1 runs the commands and rewrites the rest; read the diff before
keeping it.
"""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from product import BUILD, ROOT

HERE = Path(__file__).parent
#: Members whose values depend on the machine or the moment. Only their types are kept.
VARYING = re.compile(
    r"(?!timeout_|budget_).*_(ns|ms|per_s|share)|count|samples|iterations|steady|settled|error"
    r"|contended|compared_calls|check_steps"
    r"|created|provenance|environments|inputs"
)
#: Those that are there or not, by the build, the environment and what a worker has imported so far.
OCCASIONAL = re.compile(r"cupti|sources|packages|git_commit|[A-Z]+_[A-Z_\d]+")


def masked(value, varies=False):
    if isinstance(value, dict):
        items = value.items()
        kept = ((k, v) for k, v in items if not OCCASIONAL.fullmatch(k))
        return {k: masked(v, varies or bool(VARYING.fullmatch(k))) for k, v in kept}
    if isinstance(value, list):
        return [masked(item, varies) for item in (value[:1] if varies else value)]
    if isinstance(value, str) and not varies:
        return re.sub(r"-?\d+\.\d+(e-?\d+)?|\d+(?= times)", "#", value.partition("\n")[0])
    return type(value).__name__ if varies else value


def plain(value):
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {list(value.shape)} {value.flatten().tolist()}"
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return type(value)(map(plain, value)) if isinstance(value, (list, tuple)) else value


def contents(path):
    if path.suffix == ".pth":
        saved = plain(torch.load(path))
        saved |= saved.pop("tensors") if "dims" in saved else {}
        return "".join(f"{key}: {value}\n" for key, value in saved.items())
    if path.suffix == ".jsonl":
        records = (json.loads(line)["record"] for line in path.read_text().splitlines())
        return "".join(json.dumps(masked(record)) + "\n" for record in records)
    if path.suffix == ".xml":  # The last digits of an interval are the maths library's.
        return re.sub(r"(\.\d{9})\d+", r"\1", path.read_text())
    return path.read_text()


def perform(ksweep, line):
    program, *words = shlex.split(line)
    if program == "cat":
        return contents(ksweep.directory / words[0])
    process = ksweep.start(*words)
    stdout, stderr = process.communicate()
    has_times = words[:1] == ["run"] and "--dry-run" not in words and process.returncode < 2
    return ("" if has_times else stdout + stderr) + f"[exit {process.returncode}]\n"


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*.txt")))
def test_the_transcript_is_unchanged(ksweep, name):
    # Our kernels' scratch memory depends on the width of the CPU's vectors.
    ksweep.env["ATEN_CPU_CAPABILITY"] = "default"
    shutil.copytree(ROOT / "tests/fixtures/format-1", ksweep.directory, dirs_exist_ok=True)
    shutil.copytree(HERE / "inputs", ksweep.directory, dirs_exist_ok=True)
    (ksweep.directory / "faults.so").symlink_to(BUILD / "tests/faults.so")
    (ksweep.directory / "faults.py").symlink_to(ROOT / "tests/support/faults.py")
    (ksweep.directory / "python").symlink_to(sys.prefix)
    expected = (HERE / name).read_text()
    commands = re.findall(r"^\$ (.*)", expected, re.MULTILINE)
    actual = "".join(f"$ {line}\n{perform(ksweep, line)}" for line in commands)
    for path, word in ((ksweep.directory, "."), (BUILD, "BUILD"), (ROOT, "ROOT")):
        actual = actual.replace(str(path), word)
    if os.environ.get("KSWEEP_UPDATE_GOLDEN") == "1":
        (HERE / name).write_text(actual)
    else:
        assert actual.splitlines() == expected.splitlines()
