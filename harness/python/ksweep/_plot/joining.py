"""Two runs, or two versions of one, as one Dataset with the axis `run`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import xarray

from ksweep._home import Error
from ksweep._plot import view
from ksweep._plot.view import Dataset


def _numbered_alike(runs: list[Dataset], axis: str) -> tuple[list[Dataset], dict[str, Any]]:
    """Equal drawn or listed cases get equal numbers. Also returns the columns of them all."""
    before, names = (sorted(view.columns_of(data, axis)) for data in runs)
    if names != before:
        raise Error(
            f"the runs' cases have the columns {before} and {names}; give both the same ones"
        )
    numbers: dict[tuple[Any, ...], int] = {}
    renumbered = []
    for data in runs:
        seen: Counter[tuple[Any, ...]] = Counter()
        own = []
        for i in range(data.sizes[axis]):
            row = tuple(data[name].values[i] for name in names)
            seen[row] += 1
            own.append(numbers.setdefault((*row, seen[row]), len(numbers)))
        renumbered.append(data.drop_vars(names).assign_coords({axis: own}))
    return renumbered, {name: (axis, [row[i] for row in numbers]) for i, name in enumerate(names)}


def _with_axes_of(data: Dataset, other: Dataset) -> Dataset:
    """A run that --impl was first added to had only what is now its first impl."""
    if "impl" in other.dims and "impl" not in data.dims:
        data = data.expand_dims(impl=other.impl.values[:1])
    if lacking := [axis for axis in other.outcome.dims if axis not in data.dims]:
        raise Error(f"only one of the runs has the axis {lacking[0]}; plot each by itself")
    return data


def _filler(variable: Any) -> Any:
    if variable.name == "outcome":
        return "skipped"
    return {"O": "", "b": False}.get(variable.dtype.kind, float("nan"))


def _unlikeness(old: Dataset, new: Dataset) -> str:
    def facts(data: Dataset) -> dict[str, object]:
        definition, settings = (data.attrs.get(key, {}) for key in ("definition", "settings"))
        return {
            "--args": definition.get("args", "").replace(" ", ""),
            "--setup": definition.get("setup"),
            "--method": settings.get("method"),
            "PyTorch's switches": data.attrs.get("switches"),
            "the language that called them": data.attrs.get("provenance", {}).get("called_from"),
        }

    names = [name for name, fact in facts(old).items() if fact != facts(new)[name]]
    return f"Not like with like: the runs differ in {' and '.join(names)}." if names else ""


def join_runs(old: Dataset, new: Dataset) -> Dataset:
    """A case that only one of them has is skipped in the other."""
    if "run" in new.dims:
        raise Error("the runs have an axis called run already; plot each by itself")
    runs = [_with_axes_of(old, new), _with_axes_of(new, old)]
    columns: dict[str, Any] = {}
    if axis := view.numbered(new):
        runs, columns = _numbered_alike(runs, axis)
    dims = runs[1].outcome.dims
    values = {a: list(dict.fromkeys([*runs[0][a].values, *runs[1][a].values])) for a in dims}
    fillers = {name: _filler(v) for data in runs for name, v in data.data_vars.items()}
    for i, data in enumerate(runs):
        data = data.reindex(values, fill_value=fillers).transpose(*dims)
        absent = {
            n: xarray.full_like(data.time_ms, fill, type(fill) if fill != "" else object)
            for n, fill in fillers.items()
            if n not in data
        }
        runs[i] = data.assign(absent).expand_dims(run=[("old", "new")[i]])
    joined = xarray.concat(runs, "run", join="exact").assign_coords(columns)
    facts = [data.attrs.get("provenance", {}) for data in (old, new)]
    devices = dict.fromkeys(own["device_name"] for own in facts if "device_name" in own)
    switches_agree = old.attrs.get("switches") == new.attrs.get("switches")
    joined.attrs = new.attrs | {
        "is_two_runs": True,
        "note": _unlikeness(old, new),
        "switches": new.attrs.get("switches") if switches_agree else "",
        "findings": list(
            {f["text"]: f for d in (old, new) for f in d.attrs.get("findings", ())}.values()
        ),
        "scenario": " and ".join(dict.fromkeys(data.attrs["scenario"] for data in (old, new))),
        "provenance": facts[1] | ({"device_name": " and ".join(devices)} if devices else {}),
    }
    return joined
