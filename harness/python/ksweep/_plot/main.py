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
from ksweep._plot import curves, maps, style, view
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
    "scatter": curves.scatter,
    "roofline": curves.roofline,
    "breakdown": breakdown,
}


def draw(data: Dataset, request: Request) -> Figure:
    figure = _draw(data, request)
    if request.size:
        figure.set_size_inches(style.inches(request.size))
    if request.title:
        figure.suptitle("\n".join([request.title, *figure.get_suptitle().splitlines()[1:]]))
    return figure


def _draw(data: Dataset, request: Request) -> Figure:
    drawn = view.numbered(data) == "draw" or data.sizes.get("case", 0) > 24
    if request.speedup:
        data, name = with_speedups(data, request)
        kind = request.kind or ("heat" if request.y else "scatter" if drawn else "curves")
        return KINDS[kind](data, replace(request, value=name))
    if request.difference:
        return maps.difference_map(data, request)
    if request.ratio:
        is_scatter = drawn or request.kind == "scatter"
        return (curves.scatter if is_scatter else maps.ratio_map)(data, request)
    is_usual = not (request.kind or request.value or request.y)
    if "tuning" in data.attrs and (is_usual or request.kind == "winner"):
        return winners(data, request)
    if is_weighted(data) and is_usual and not request.x:
        return breakdown(data, request)
    usual = "heat" if request.y or len(set(view.sizes(data)) - {"threads"}) > 1 else "curves"
    return KINDS[request.kind or ("scatter" if drawn else usual)](data, request)


def report_requests(data: Dataset, request: Request) -> list[Request]:
    """What was asked for, or else each figure that suits the run."""
    if request.kind or request.ratio or request.difference or request.value or request.speedup:
        return [request]
    requests = [request]
    if "tuning" in data.attrs:
        return requests
    compared = request.over or data.attrs.get("settings", {}).get("compare") or "impl"
    if compared in view.varying(data):
        baseline, *others = view.values_of(data, compared)
        requests += [
            replace(request, ratio=f"{arm}/{baseline}", over=compared) for arm in others[:4]
        ]
        if len(view.sizes(data)) > 1:
            requests.append(replace(request, kind="winner", over=compared))
    return requests + [replace(request, kind="roofline")] * curves.has_counts(data)


def _check(request: Request) -> None:
    if request.size:
        style.inches(request.size)
    if request.kind:
        view.require("kind of plot", request.kind, KINDS)
    maps_a_pair = bool(request.ratio) + bool(request.difference)
    if maps_a_pair + (request.kind not in ("", "heat", "scatter")) > 1:
        raise Error("--ratio, --difference and --kind each choose the figure; give one of them")
    if request.speedup and (
        maps_a_pair or request.value or request.kind in ("winner", "roofline", "breakdown")
    ):
        raise Error(
            "--speedup draws times as curves, heat or scatter; leave out --ratio, --difference, "
            "--value and any other --kind"
        )


def _chosen_cases(run: Any, new: Any, request: Request) -> Dataset:
    _check(request)
    given = [one for one in (run, new) if one is not None]
    runs = [load(one) if isinstance(one, (str, os.PathLike)) else one for one in given]
    if not all("outcome" in getattr(one, "data_vars", ()) for one in runs):
        raise Error("plot needs a run; give its directory, or the Dataset from run or load")
    # `sel` leaves an axis of which it chose one value without its dimension.
    runs = [one.expand_dims([a for a, c in one.coords.items() if not c.dims]) for one in runs]
    data = runs[0] if new is None else join_runs(*runs)
    is_script = "script" in data.attrs.get("definition", {})
    data = view.along_a_size(data, request.x) if is_script else data
    # A ratio over the cache drops the axis. In a script, each timer decides about the cache.
    names_cache = "cache" in data.coords or is_script
    return view.select(data.assign_attrs(names_cache=names_cache), request.select)


def make_figure(run: Any, new: Any, request: Request) -> Figure:
    with style.applied():
        return draw(_chosen_cases(run, new, request), request)


def render(request: Request, extension: str) -> bytes:
    data = _chosen_cases(request.path, request.new or None, request)
    if extension != "html":
        file = io.BytesIO()
        draw(data, request).savefig(file, format=extension)
        return file.getvalue()
    figures, remarks = [], []
    for each in report_requests(data, request):
        try:
            figures.append(draw(data, each))
        except Error as error:
            if replace(request, select="", new="", title="", size="") != Request(request.path, request.output):
                raise
            remarks.append(f"A figure is left out: {error}.")
    return make_report(data, figures, remarks).encode()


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
