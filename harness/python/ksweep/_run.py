"""Starts a sweep from a script or a notebook."""

from __future__ import annotations

import atexit
import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksweep._flags import flags_of, items_of, text_of, texts_of
from ksweep._home import Error, environment, program
from ksweep._progress import Event, run_showing_progress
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


def _change_text(change: Event, directory: Path) -> str:
    path = Path(change["path"])
    if directory.absolute() / "functions" not in path.parents:
        return str(change["text"])
    return f"the function {path.stem.rpartition('-')[0]}, or a value that it uses, has changed"


def _error_from(event: Event, directory: Path, folder: str) -> Error:
    """It names Python's arguments, and not the flags and files that stand for them."""
    message = event["text"].replace(f"{folder}/", "")
    if event["code"] == "bad line" and event["file"] == f"{folder}/cases":
        message = f"cases[{max(event['line'] - 2, 0)}]: {event['problem']}"
    if event["code"] == "another run":
        changes = dict.fromkeys(_change_text(one, directory) for one in event["changes"])
        message = (
            f"{directory} holds a run {event['which']}: {'; '.join(changes)}. Pass again=True to "
            "time it anew and keep the earlier version, or give output another directory"
        )
    return Error(message, event["code"])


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


def _replacements(code: Any, impl: str) -> dict[str, Any]:
    """By the names of what they replace."""
    given = [code] if callable(code) else items_of(code)
    named = (
        dict(code)
        if isinstance(code, Mapping)
        else {getattr(one, "__name__", ""): one for one in given}
    )
    if not named or not all(name and callable(one) for name, one in named.items()):
        raise Error(
            f"swap {impl} is {code!r:.60}; give a file, a class or function, a list of those, or a "
            "dict of them by the names that they replace"
        )
    return {getattr(name, "__name__", name): one for name, one in named.items()}


def _sweep(
    verb: str, what: Any, output: Any, axes: Mapping[str, object] | None, flags: dict[str, object]
) -> xarray.Dataset:
    if "dry_run" in flags:
        raise Error("a dry run has no results to return; use the command line for it")
    directory = Path(_temporary_directory() if output is None else output)
    variables = environment()
    progress: Any = flags.pop("progress", None)
    if progress is not None and not callable(progress):
        raise Error(f"progress is {progress!r:.60}; give a function that takes a dict")
    arguments = texts_of(flags.pop("arguments", []))
    errors: list[Event] = []

    def listen(event: Event) -> None:
        if event.pop("event") == "error":
            errors.append(event)
        elif progress is not None:
            progress(event)

    def as_file(code: Any, impl: str = "") -> str:
        if not callable(code):
            return str(code)
        from ksweep._functions import save

        variables["KSWEEP_PYTHON"] = sys.executable
        return save(code, impl, directory / "functions")

    def as_swap(code: Any, impl: str) -> str:
        if isinstance(code, (str, os.PathLike)):
            return str(code)
        from ksweep._functions import save_swap

        variables["KSWEEP_PYTHON"] = sys.executable
        return save_swap(_replacements(code, impl), impl, directory / "functions")

    command = [program(), verb, *([as_file(what)] if what else []), f"--output={directory}"]
    for name, values in (axes or {}).items():
        command.append(f"--axis={name}={','.join(_spelled(name, v) for v in items_of(values))}")
    if callable(impls := flags.get("impl")):
        raise Error('an impl needs a name; write impl={"mine": function}')
    if isinstance(impls, Mapping):
        flags["impl"] = {name: as_file(code, str(name)) for name, code in impls.items()}
    if isinstance(swaps := flags.get("swap"), Mapping):
        flags["swap"] = {name: as_swap(code, str(name)) for name, code in swaps.items()}
    elif any(map(callable, items_of(swaps))):
        raise Error('a swap needs a name; write swap={"mine": [RMSNorm, gelu]}')
    with tempfile.TemporaryDirectory() as folder:
        flags["cases"] = _case_file(flags.get("cases"), folder)
        command += flags_of(flags) + ["--", *arguments] * bool(arguments)
        status = run_showing_progress(command, variables, listen)
    if errors:
        raise _error_from(errors[0], directory, folder)
    if status not in (0, 1):
        resumes = "; the same call resumes it" * bool(output)
        raise Error(f"the sweep was interrupted{resumes}", "interrupted")
    return load(directory)


def run(
    what: Callable[..., Any] | str | os.PathLike[str] | None,
    output: str | os.PathLike[str] | None = None,
    axes: Mapping[str, object] | None = None,
    **flags: object,
) -> xarray.Dataset:
    """Does `ksweep run WHAT -o OUTPUT`, and returns what `load` would.

    `what` may be a scenario's function itself, and so may each value of `impl={"name": ...}`. A
    value of `swap={"name": ...}` is a file, or the classes and functions that it would hold. An
    axis takes a value, several, or a range as text, and `cases` a list of dicts or a DataFrame.
    Any other flag is a keyword, such as `budget="50ms"` or `again=True`. With `script=`, `what` is
    None and `arguments` is a list of the script's own. Without `output`, the run's files last until
    Python exits. Failed cases are outcomes, and only bad input or an unusable machine raises Error.
    A function given as `progress` gets a dict for each case.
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
