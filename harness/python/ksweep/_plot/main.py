"""Chooses the figures, and writes the file."""

from __future__ import annotations

import io
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ksweep._home import Error
from ksweep._plot import curves, listed, maps, scatter, style, view
from ksweep._plot.answer import make_answer
from ksweep._plot.breakdown import breakdown, is_weighted
from ksweep._plot.joining import join_runs
from ksweep._plot.report import make_report
from ksweep._plot.speedups import with_speedups
from ksweep._plot.view import Dataset, Request
from ksweep._plot.winners import winners
from ksweep._results import load

KINDS = {
    "heat": maps.heat_map,
    "winner": maps.winner_map,
    "curves": curves.curves,
    "scatter": scatter.scatter,
    "roofline": scatter.roofline,
    "breakdown": breakdown,
}


def _names_a_figure(request: Request) -> bool:
    return any((request.kind, request.ratio, request.difference, request.value, request.speedup))


def _suits_a_scatter(data: Dataset, request: Request) -> bool:
    if request.y or request.x in data.dims:
        return False
    if view.numbered(data) == "draw" or data.sizes.get("case", 0) > scatter.MOST_LABELS:
        return True
    return "case" in data.dims and bool(request.x or listed.differ_only_in_size(data))


def draw(data: Dataset, request: Request) -> Figure:
    if request.x == listed.WEIGHT and listed.WEIGHT in view.columns_of(data, "case"):
        raise Error("-x calls is a weight and no size; choose a size, or --kind breakdown")
    if (
        data.attrs.get("is_two_runs")
        and "run" in view.varying(data)
        and not _names_a_figure(request)
    ):
        request = replace(request, speedup="old", over="run")
    is_usual = not (_names_a_figure(request) or request.y)
    if "tuning" in data.attrs and (is_usual or request.kind == "winner"):
        return winners(data, request)
    if is_weighted(data) and is_usual and not request.x:
        return breakdown(data, request)
    # Before a listed size becomes an axis, whose values could be taken for the arms' too.
    request = replace(request, over=view.compared_axis(data, request))
    if (
        request.kind in ("", "curves")
        and not request.y
        and "case" not in (request.over, request.panel)
    ):
        along = listed.along_its_only_size(data)
        data = along if request.x in ("", *along.dims) else data
    is_scatter = request.kind == "scatter" or (not request.kind and _suits_a_scatter(data, request))
    if request.speedup:
        data, name = with_speedups(data, request)
        kind = request.kind or ("heat" if request.y else "scatter" if is_scatter else "curves")
        return (KINDS | {"heat": maps.speedup_map})[kind](data, replace(request, value=name))
    if request.difference:
        return maps.difference_map(data, request)
    if request.ratio:
        return (scatter.scatter if is_scatter else maps.ratio_map)(data, request)
    usual = "heat" if request.y or len(set(view.sizes(data)) - {"threads"}) > 1 else "curves"
    return KINDS[request.kind or ("scatter" if is_scatter else usual)](data, request)


def report_requests(data: Dataset, request: Request) -> list[Request]:
    """What was asked for, or else each figure that suits the run."""
    if _names_a_figure(request):
        return [request]
    requests = [request]
    if "tuning" in data.attrs:
        return requests
    if request.new:
        return [
            *requests,
            replace(request, kind="breakdown")
            if is_weighted(data)
            else replace(request, value="time_ms"),
        ]
    compared = request.over or data.attrs.get("settings", {}).get("compare") or "impl"
    if compared in view.varying(data):
        baseline, is_map = view.values_of(data, compared)[0], len(view.sizes(data)) > 1
        kind = "heat" if is_map else ""
        requests.insert(0, replace(request, speedup=baseline, over=compared, kind=kind))
        requests += [replace(request, kind="winner", over=compared)] * is_map
    return requests + [replace(request, kind="roofline")] * scatter.has_counts(data)


def _check(request: Request) -> None:
    if request.size:
        style.inches(request.size)
    if request.kind:
        view.require("kind of plot", request.kind, KINDS)
    maps_a_pair = bool(request.ratio) + bool(request.difference)
    if maps_a_pair + (request.kind not in ("", "heat", "scatter")) > 1:
        raise Error("--ratio, --difference and --kind each choose the figure; give one of them")
    if request.difference and request.kind == "scatter":
        raise Error("--difference draws a map; leave out --kind scatter")
    has_own_value = request.kind in ("winner", "roofline", "breakdown")
    if request.value and has_own_value:
        raise Error(f"--kind {request.kind} always draws the same columns; leave out --value")
    if request.speedup and (maps_a_pair or request.value or has_own_value):
        raise Error(
            "--speedup draws times as curves, heat or scatter; leave out --ratio, --difference, "
            "--value and any other --kind"
        )


def _all_cases(run: Any, new: Any, request: Request) -> Dataset:
    _check(request)
    given = [one for one in (run, new) if one is not None]
    runs = [load(one) if isinstance(one, (str, os.PathLike)) else one for one in given]
    if not all("outcome" in getattr(one, "data_vars", ()) for one in runs):
        raise Error("plot needs a run; give its directory, or the Dataset from run or load")
    # `sel` leaves an axis of which it chose one value without its dimension.
    runs = [one.expand_dims([a for a, c in one.coords.items() if not c.dims]) for one in runs]
    data = runs[0] if new is None else join_runs(*runs)
    is_script = "script" in data.attrs.get("definition", {})
    data = listed.along_a_size(data, request.x) if is_script else data
    # A ratio over the cache drops the axis. In a script, each timer decides about the cache.
    names_cache = "cache" in data.coords or is_script
    return data.assign_attrs(names_cache=names_cache)


def make_figure(run: Any, new: Any, request: Request) -> Figure:
    with style.applied():
        return draw(view.select(_all_cases(run, new, request), request.select), request)


def render(request: Request, extension: str) -> bytes:
    whole = _all_cases(request.path, request.new or None, request)
    data = view.select(whole, request.select)
    if extension != "html":
        file = io.BytesIO()
        draw(data, request).savefig(file, format=extension)
        return file.getvalue()
    figures, remarks = [], []
    for each in report_requests(data, replace(request, title="")):
        try:
            figures.append(draw(data, each))
        except Error as error:
            if replace(request, select="", new="", title="", size="") != Request(
                request.path, request.output
            ):
                raise
            remarks.append(f"A figure is left out: {error}.")
    title = request.title or data.attrs["scenario"]
    return make_report(title, make_answer(whole, request), data, figures, remarks).encode()


def plot(request: Request) -> None:
    output = Path(request.output)
    extension = view.require("extension", output.suffix.lower(), [".png", ".svg", ".pdf", ".html"])
    with style.applied():
        content = render(request, extension[1:])
    draft = output.with_name(f".{output.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(output)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise Error(
            f"cannot write {output}: {error.strerror}; it needs a writable directory"
        ) from None
    print(f"Saved {output}", file=sys.stderr)
