"""Saved results as a labelled Dataset. Nothing here computes a statistic."""

from __future__ import annotations

import math
import os
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksweep._flags import texts_of
from ksweep._home import Error, call
from ksweep._migration import migrate

if TYPE_CHECKING:
    import xarray

FORMAT = 1
EXPECTED = "give a run's directory, its results.pth, or a file in torch-householder's layout"


def _coordinate(values: list[Any]) -> Any:
    """1, 1.0 and true are different values of an axis, but one label to pandas."""
    kinds = set(map(type, values))
    numbers = kinds <= {int, float} and len(set(map(float, values))) == len(values)
    if len(kinds) == 1 or numbers:
        return values
    return texts_of(values)


def _from_results(saved: dict[str, Any]) -> xarray.Dataset:
    import numpy
    import xarray

    migrate(saved)
    dims, meta = saved["dims"], dict(saved["meta"])
    labels = {"outcome": saved["outcomes"], **meta.pop("labels")}
    variables = {}
    for name, tensor in saved["tensors"].items():
        values = tensor.numpy()
        named = numpy.array([*labels[name], ""], dtype=object)[values] if name in labels else values
        variables[name] = (dims, named)
    shape = variables["outcome"][1].shape
    listed = {"draw" if "draw" in dims else "case": saved["draws"]}
    listed["autotune"] = saved.get("configurations", {})

    def add(name: str, values: Any) -> None:
        is_taken = name in (*variables, *dims, *saved["draws"], *listed["autotune"])
        variables[f"ksweep:{name}" if is_taken else name] = (dims, values.reshape(shape))

    if (notes := meta.pop("notes", None)) is not None:
        texts = numpy.full((2, math.prod(shape)), "", dtype=object)
        for index, *pair in notes:
            texts[:, index] = pair
        add("evidence", texts[0])
        add("remarks", texts[1])
    findings = numpy.empty(math.prod(shape), dtype=object)
    findings.fill(())
    for index, code, severity, text in meta.pop("case_findings"):
        findings[index] += ({"code": code, "severity": severity, "text": text},)
    add("findings", findings)
    if "tuning" in meta:
        wins = numpy.zeros(math.prod(shape), bool)
        wins[[one["index"] for one in meta["tuning"]["shapes"] if one["winner"]]] = True
        add("winner", wins)
    coords = {name: _coordinate(values) for name, values in saved["coords"].items()}
    for axis, columns in listed.items():
        for name, values in columns.items():
            numeric = all(type(value) in (int, float) for value in values)
            coords[name] = (axis, values if numeric else _coordinate(values))
    return xarray.Dataset(variables, coords, meta)


def _from_householder_layout(saved: dict[str, Any], ours: str) -> xarray.Dataset:
    import numpy
    import xarray

    sizes = {name: [2**i for i in range(n)] for name, n in zip("bdr", saved["header"])}
    shape = (3, 2, *saved["header"])
    times, errors = numpy.full(shape, numpy.nan), numpy.full(shape, numpy.nan)
    applies = numpy.zeros(shape, bool)
    for i, series in enumerate(((2, 0), (0, 0), (0, 1), (1, 0))):
        times[series], errors[series] = (t.numpy() for t in saved["tensors"][2 * i : 2 * i + 2])
        applies[series] = numpy.greater_equal.outer(sizes["d"], sizes["r"])
    outcomes = numpy.select(
        [numpy.isfinite(times), times == -numpy.inf, times == numpy.inf, applies],
        ["ok", "oom", "timeout", "pending"],
        "skipped",
    ).astype(object)
    dims = ["impl", "dtype", *sizes]
    times[outcomes != "ok"] = numpy.nan
    return xarray.Dataset(
        {"outcome": (dims, outcomes), "time_ms": (dims, times), "error": (dims, errors)},
        {"impl": [ours, "aten", "matrix_exp"], "dtype": ["float32", "float64"], **sizes},
        {"scenario": "householder", "aliases": {"ksweep": ours}},
    )


def _written_by_ksweep(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "archive/ksweep" in archive.namelist()


def _load_file(path: Path) -> xarray.Dataset:
    import torch

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}; {EXPECTED}") from None
    except Exception:
        raise Error(f"{path} is not a file of plain tensors; {EXPECTED}") from None
    keys = list(saved) if isinstance(saved, dict) else []
    try:
        if "format" in keys and saved["format"] > FORMAT:
            raise Error(
                f"{path} has format {saved['format']}, but this ksweep reads up to {FORMAT}; "
                "upgrade it"
            )
        if "header" in keys:
            return _from_householder_layout(
                saved, "ksweep" if _written_by_ksweep(path) else "torch-householder"
            )
        return _from_results(saved)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError):
        held = f"the keys {keys}"[:200] if keys else f"a {type(saved).__name__}"
        raise Error(f"{path} is not a result, and holds {held}; {EXPECTED}") from None


def load(path: str | os.PathLike[str]) -> xarray.Dataset:
    """A run's directory, finished or not, or a .pth file. `.to_dataframe()` makes it a table.

    Each axis is a dimension and each saved tensor a variable. Outcomes and labels are text.
    """
    if not isinstance(path, (str, os.PathLike)):
        raise Error(f"a {type(path).__name__} is not a path; {EXPECTED}")
    if not Path(path).is_dir():
        return _load_file(Path(path))
    directory = Path(path).absolute()
    version = _count_versions(directory) + 1
    # From the journals, since results.pth is stale while a run is going.
    with tempfile.TemporaryDirectory() as folder:
        sys.stderr.write(call("export", str(directory), "-o", f"{folder}/results.pth"))
        data = _load_file(Path(folder, "results.pth"))
    data.encoding |= {"source": str(directory), "version": version, "sizes": dict(data.sizes)}
    return data


def _count_versions(directory: Path) -> int:
    folders = directory.glob("versions/*")
    return max((int(folder.name) for folder in folders if folder.name.isdecimal()), default=0)


def directory_of(run: xarray.Dataset | str | os.PathLike[str]) -> str:
    """Where its journals are now."""
    if isinstance(run, (str, os.PathLike)):
        return os.path.abspath(run)
    origin = getattr(run, "encoding", {})
    if origin.get("sizes", {}) != dict(getattr(run, "sizes", {"": 0})):
        raise Error(
            "a comparison needs a run's journals; give its directory, or the whole of what run or "
            "load returned for it"
        )
    kept = Path(origin["source"], "versions", str(origin["version"]))
    return str(kept if kept.is_dir() else origin["source"])
