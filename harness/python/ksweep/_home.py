"""Where the compiled half of ksweep is, and how to start it."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
#: A wheel has the prefix inside the package. Elsewhere the package is in lib/ksweep/python.
IN_A_WHEEL = (PACKAGE / "_prefix").is_dir()
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


class Error(Exception):
    """Bad input, or a machine that cannot do what was asked. The message says what to do.

    `code` says which it is. docs/reference/python.md lists the codes.
    """

    def __init__(self, message: str, code: str = "bad input") -> None:
        super().__init__(message)
        self.code = code


def split_installed(path: str) -> tuple[str, str]:
    """The folder of installed packages in which a path lies, if any, and the rest of it."""
    found = re.fullmatch(r"(.*/(?:site|dist)-packages)(?:/(.*))?", path, re.DOTALL)
    return (found[1], found[2] or "") if found else ("", path)


def is_users(path: str) -> bool:
    return not split_installed(path)[0] and not f"{path}/".startswith(STANDARD_LIBRARY)


def prefix() -> Path:
    return PACKAGE / "_prefix" if IN_A_WHEEL else PACKAGE.parents[3]


def program() -> str:
    return str(prefix() / "bin/ksweep")


def sources() -> Path:
    """Those of the scenario library and our kernels, which only a wheel has."""
    return prefix() / "share/ksweep/source"


def environment() -> dict[str, str]:
    """A wheel is built elsewhere, so it is told of this Python."""
    return {**os.environ, "KSWEEP_PYTHON": sys.executable} if IN_A_WHEEL else dict(os.environ)


def call(*arguments: str) -> str:
    """Runs a brief command of ksweep's, and returns its warnings."""
    with tempfile.TemporaryFile() as events:
        result = subprocess.run(
            [program(), *arguments],
            env=environment() | {"KSWEEP_EVENTS": str(events.fileno())},
            pass_fds=[events.fileno()],
            capture_output=True,
            errors="replace",
        )
        events.seek(0)
        for event in map(json.loads, events):
            raise Error(event["text"], event["code"])
    if result.returncode != 0:
        raise Error(f"ksweep ended with status {result.returncode}\n{result.stderr}", "machine")
    return result.stderr


def main() -> None:
    """The `ksweep` command of a wheel."""
    os.execve(program(), [program(), *sys.argv[1:]], environment())
