"""The speed-up of each value of an axis over one of them, as a figure like any other."""

from __future__ import annotations

import xarray

from ksweep._plot import style, view
from ksweep._plot.maps import ratios
from ksweep._plot.view import Dataset, Request, Sides


def with_speedups(data: Dataset, request: Request) -> tuple[Dataset, str]:
    """The other arms' cases, and the name of their new figure."""
    wanted = request.speedup
    axis, _ = view.find_axis(data, request.over, wanted, [(wanted,)], "a value of an axis")
    place = view.position(data, axis, wanted)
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
