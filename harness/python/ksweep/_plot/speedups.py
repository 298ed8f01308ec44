"""The speed-up of each value of an axis over one of them, as a figure like any other."""

from __future__ import annotations

import xarray

from ksweep._plot import failures, style, view
from ksweep._plot.maps import ratios
from ksweep._plot.view import Dataset, Request, Sides


def with_speedups(data: Dataset, request: Request) -> tuple[Dataset, str]:
    """The other arms' cases, and the name of their new figure."""
    wanted, axis = request.speedup, view.compared_axis(data, request)
    place = view.position(data, axis, wanted)
    arms = data.drop_isel({axis: place})
    baseline = xarray.broadcast(data.isel({axis: place}, drop=True), arms)[0]
    baseline = baseline.transpose(*arms.outcome.dims)
    values, note = ratios(Sides(axis, ("", ""), (baseline, arms)), "time_ms")
    arm = view.values_of(arms, axis)[0] if arms.sizes[axis] == 1 else ""
    first = view.values_of(data, axis)[place]
    name = style.SPEEDUP + f" of {view.short(arm)}" * bool(arm) + f" over {view.short(first)}"
    both = failures.paired(Sides(axis, (arm, first), (arms, baseline))).assign({name: values})
    notes = [data.attrs.get("note"), note, "Above 1x is faster."]
    return both.assign_attrs(note=" ".join(filter(None, notes))), name
