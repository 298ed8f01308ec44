"""Starts a sweep from a script or a notebook."""

from __future__ import annotations

import atexit
import csv
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksweep._flags import flags_of, items_of, text_of
from ksweep._home import Error, environment, program, refusal
from ksweep._progress import run_showing_progress
from ksweep._results import load

if TYPE_CHECKING:
    import xarray


def _temporary_directory() -> str:
    """It lasts as long as this process, so that the run can be compared and replayed."""
    folder, owner = tempfile.mkdtemp(prefix="ksweep-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _spelled(axis: str, value: Any) -> str:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or (isinstance(value, Iterable) and not isinstance(value, str)):
        raise Error(
            f"{axis} has the value {value!r:.60}, and an axis takes numbers, text, bools and "
            "dtypes; give it a name, and look that up inside the scenario"
        )
    return text_of(value).removeprefix("torch.") if axis == "dtype" else text_of(value)


def _in_pythons_words(message: str, folder: str) -> str:
    message = re.sub(
        re.escape(folder) + r"/cases:(\d+)", lambda m: f"cases[{max(int(m[1]) - 2, 0)}]", message
    )
    message = re.sub(
        r"/[^;]*?/([^/;]+)-function\.py differs from [^;]*?-function\.py",
        r"the function \1, or a value that it uses, has changed",
        message,
    )
    message = message.replace("Add --again", "Pass again=True").replace(
        "-o another", "output another"
    )
    return message.replace(f"{folder}/", "")


def _case_file(cases: Any, folder: str) -> object:
    if cases is None or isinstance(cases, (str, os.PathLike)):
        return cases
    if hasattr(cases, "to_dict"):
        named = any(cases.index.names)
        cases = (cases.reset_index() if named else cases).to_dict("records")
    rows = list(cases) if isinstance(cases, Iterable) else [cases]
    if len(rows) == 1 and isinstance(rows[0], (str, os.PathLike)) and Path(rows[0]).is_file():
        return rows[0]
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise Error(
            f"cases is {cases!r:.80}; give a DataFrame, or a list such as [dict(m=8, n=16)]"
        )
    names = list(dict.fromkeys(name for row in rows for name in row))
    with Path(folder, "cases").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, quoting=csv.QUOTE_ALL)
        table.writerow(["", *names])  # With the rows' numbers first, none looks like a comment.
        for number, row in enumerate(rows):
            cells = [(name, row.get(name)) for name in names]
            # A missing value is None, or NaN in a DataFrame.
            texts = ("" if v is None or str(v) == "nan" else _spelled(n, v) for n, v in cells)
            table.writerow([number, *texts])
    return file.name


def _sweep(
    verb: str, what: Any, output: Any, axes: Mapping[str, object] | None, flags: dict[str, object]
) -> xarray.Dataset:
    if "dry_run" in flags:
        raise Error("a dry run has no results to return; use the command line for it")
    directory = Path(_temporary_directory() if output is None else output)
    variables = environment()

    def as_file(code: Any, impl: str = "") -> str:
        if not callable(code):
            return str(code)
        from ksweep._functions import save

        variables["KSWEEP_PYTHON"] = sys.executable
        return save(code, impl, directory / "functions")

    command = [program(), verb, *([as_file(what)] if what else []), f"--output={directory}"]
    for name, values in (axes or {}).items():
        command.append(f"--axis={name}={','.join(_spelled(name, v) for v in items_of(values))}")
    if callable(impls := flags.get("impl")):
        raise Error('an impl needs a name; write impl={"mine": function}')
    if isinstance(impls, Mapping):
        flags["impl"] = {name: as_file(code, str(name)) for name, code in impls.items()}
    with tempfile.TemporaryDirectory() as folder:
        flags["cases"] = _case_file(flags.get("cases"), folder)
        status, said = run_showing_progress(command + flags_of(flags), variables)
    if status == 2:
        raise refusal(_in_pythons_words(said, folder))
    if status not in (0, 1):
        raise Error("the sweep was interrupted" + "; the same call resumes it" * bool(output))
    return load(directory)


def run(
    what: Callable[..., Any] | str | os.PathLike[str] | None,
    output: str | os.PathLike[str] | None = None,
    axes: Mapping[str, object] | None = None,
    **flags: object,
) -> xarray.Dataset:
    """Does `ksweep run WHAT -o OUTPUT`, and returns what `load` would.

    `what` may be a scenario's function itself, and so may each value of `impl={"name": ...}`. An
    axis takes a value, several, or a range as text, and `cases` a list of dicts or a DataFrame.
    Any other flag is a keyword, such as `budget="50ms"` or `again=True`. Without `output`, the
    run's files last until Python exits. Failed cases are outcomes, and only bad input or an
    unusable machine raises Error.
    """
    return _sweep("run", what, output, axes, flags)


def tune(
    what: Callable[..., Any] | str | os.PathLike[str] | None,
    output: str | os.PathLike[str] | None = None,
    axes: Mapping[str, object] | None = None,
    *,
    over: str | Iterable[str],
    **flags: object,
) -> xarray.Dataset:
    """Does `ksweep tune`, and takes all that `run` takes. `over` names the axes to tune.

    The result's `winner` is true in the winning case of each shape, and `attrs["tuning"]` has
    the rules, the gains and the ties.
    """
    return _sweep("tune", what, output, axes, flags | {"over": ",".join(items_of(over))})
