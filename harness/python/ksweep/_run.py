"""Starts a sweep from a script or a notebook."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ksweep._home import Error, environment, program
from ksweep._results import load

if TYPE_CHECKING:
    import xarray


def _texts(value: object) -> list[str]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    items = list(value) if several else [value]  # type: ignore[call-overload]
    return [str(item).lower() if isinstance(item, bool) else str(item) for item in items]


def _flags(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if isinstance(value, Mapping):
        return [f"{flag}={key}={item}" for key, item in value.items()]
    return [] if value is None else [f"{flag}={text}" for text in _texts(value)]


def run(
    what: str | os.PathLike[str] | None,
    output: str | os.PathLike[str],
    axes: Mapping[str, object] | None = None,
    **flags: object,
) -> xarray.Dataset:
    """Does `ksweep run WHAT -o OUTPUT`, and returns what `load` would.

    An axis takes a value, several, or a range as text. Any other flag is a keyword, such as
    `budget="50ms"`, `prune=True` or `env={"nightly": path}`. Failed cases are outcomes, and only
    bad input or an unusable machine raises Error.
    """
    if "dry_run" in flags:
        raise Error("a dry run has no results to return; use the command line for it")
    command = [program(), "run", *([os.fspath(what)] if what else []), f"--output={output}"]
    for name, values in (axes or {}).items():
        texts = (
            text.removeprefix("torch.") if name == "dtype" else text for text in _texts(values)
        )
        command.append(f"--axis={name}={','.join(texts)}")
    for name, value in flags.items():
        command += _flags(name, value)

    said: list[str] = []
    with subprocess.Popen(
        command,
        env=environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as process:
        try:
            for line in process.stderr or ():  # A notebook shows only what Python itself writes.
                sys.stderr.write(line)
                said.append(line)
        except BaseException:
            process.terminate()
            process.communicate()
            raise
    if process.returncode not in (0, 1):
        refusal = "".join(said).rpartition("ksweep: ")[2] if process.returncode == 2 else ""
        raise Error(refusal.strip() or "the sweep was interrupted; the same call resumes it")
    return load(output)
