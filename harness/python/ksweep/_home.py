"""Where the compiled half of ksweep is, and how to start it."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
#: A wheel has the prefix inside the package. Elsewhere the package is in lib/ksweep/python.
IN_A_WHEEL = (PACKAGE / "_prefix").is_dir()
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


class Error(Exception):
    """Bad input, or a machine that cannot do what was asked. The message says what to do."""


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
    """Of the C++ worker and our kernels. Only a wheel has them, in place of what they build."""
    return prefix() / "share/ksweep/source"


def environment() -> dict[str, str]:
    """A wheel is built elsewhere, so it is told of this Python."""
    return {**os.environ, "KSWEEP_PYTHON": sys.executable} if IN_A_WHEEL else dict(os.environ)


def refusal(stderr: str) -> Error:
    return Error(stderr.rpartition("ksweep: ")[2].strip())


def call(*arguments: str) -> str:
    """Runs a brief command of ksweep's, and returns its warnings."""
    command = [program(), *arguments]
    result = subprocess.run(command, env=environment(), capture_output=True, errors="replace")
    if result.returncode != 0:
        raise refusal(result.stderr)
    return result.stderr


def main() -> None:
    """The `ksweep` command of a wheel."""
    os.execve(program(), [program(), *sys.argv[1:]], environment())
