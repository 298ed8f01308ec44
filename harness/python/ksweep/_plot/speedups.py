"""The speed-up of each value of an axis over one of them, as a figure like any other."""

from __future__ import annotations

import xarray

from ksweep._home import Error
from ksweep._plot import style, view
from ksweep._plot.maps import ratios
from ksweep._plot.view import Dataset, Request, Sides


def _axis_of(data: Dataset, request: Request) -> str:
    if request.over:
        return view.require("axis with several values", request.over, view.varying(data))
    wanted = data.attrs.get("aliases", {}).get(request.speedup, request.speedup)
    axes = [axis for axis in view.varying(data) if wanted in view.values_of(data, axis)]
    if len(axes) > 1:
        raise Error(f"'{wanted}' fits {' and '.join(axes)}; choose with --over")
    if not axes:
        known = view.choices(data, view.varying(data))
        raise Error(f"--speedup '{wanted}' must be a value of an axis: {known}")
    return axes[0]


def with_speedups(data: Dataset, request: Request) -> tuple[Dataset, str]:
    """The other arms' cases, and the name of their new figure."""
    axis = _axis_of(data, request)
    place = view.position(data, axis, request.speedup)
    arms = data.drop_isel({axis: place})
    baseline = xarray.broadcast(data.isel({axis: place}, drop=True), arms)[0]
    values, note = ratios(Sides(axis, ("", ""), (baseline, arms)), "time_ms")
    name = f"{style.SPEEDUP} over {view.short(data[axis].values[place])}"
    both = view.as_one(arms, baseline).assign({name: values.transpose(*arms.outcome.dims)})
    failed = int((~baseline.outcome.isin(["ok", "skipped"]) & (arms.outcome == "ok")).sum())
    notes = [
        data.attrs.get("note"),
        note,
        f"At {failed} points it is the baseline that has no time." if failed else "",
    ]
    return both.assign_attrs(note=" ".join(filter(None, notes))), name
