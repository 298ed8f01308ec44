"""One HTML file that needs no network and runs no script."""

from __future__ import annotations

import base64
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from matplotlib.figure import Figure

from ksweep._plot import markup, style, view
from ksweep._plot.breakdown import is_weighted
from ksweep._plot.view import Dataset
from ksweep._plot.winners import gain_text, name_of

TIMES = ["calls x time_ms", "time_ms", "mean_ms", "spread_ms", "samples"]
FIGURES = ["flops_per_s", "bytes_per_s", "peak_bytes", "error"]
FLAGS = ["method", "checked", "steady", "throttled", "doubts"]
HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 75em; padding: 0 1em }
p, li { max-width: 55em; line-height: 1.4 }
h2 { font-size: 1.2em; margin: 1.2em 0 .4em }
img { display: block; max-width: 100%; margin: 1.5em 0 }
div { max-height: 32em; overflow: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th { position: sticky; top: 0; background: #eee }
th, td { border-bottom: 1px solid #ddd; padding: .2em .7em; text-align: left }
</style>"""


def _image(figure: Figure) -> str:
    encoded = base64.b64encode(style.to_png(figure)).decode()
    return f'<img alt="{escape(figure.get_suptitle())}" src="data:image/png;base64,{encoded}">'


def _cell(name: str, row: dict[str, Any]) -> str:
    value = row[name]
    if not isinstance(value, float):
        return view.text(value)
    if math.isnan(value):
        return ""
    if name == "time_ms":  # A third digit only where the spread is under 2%.
        spread = row.get("ksweep:spread_ms", row.get("spread_ms", math.nan))
        return style.time_text(value, 3 if spread < 0.02 * value else 2)
    return style.units_of(name)(float(f"{value:.2g}"))


def _facts(prefix: str, tree: Any) -> Iterator[list[str]]:
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _facts(f"{prefix} {key}".strip(), value)
    elif tree not in ("", [], None):
        yield [prefix, view.text(tree)]


def _winners(tuning: dict[str, Any]) -> str:
    rows = [
        [
            name_of(shape["shape"]),
            name_of(shape["winner"]),
            style.time_text(shape["time_ms"]),
            gain_text(shape["over_baseline"]),
            gain_text(shape["over_best_single"]),
            "; ".join(map(name_of, shape["tied"])),
            ", ".join(shape["doubts"]),
        ]
        if shape["winner"]
        else [name_of(shape["shape"]), "none"]
        for shape in tuning["shapes"]
    ]
    titles = ["shape", "winner", "time", "over baseline", "over best single", "tied with", "doubts"]
    changes = [
        f"<p>{escape(name_of(c['below']))} gives way to {escape(name_of(c['above']))} between "
        f"{escape(c['axis'])}={c['low']} and {c['high']}, for {escape(name_of(c['shape']))}.</p>"
        for c in tuning["crossovers"]
    ]
    return "<h2>Winners</h2>" + markup.table(titles, rows) + "".join(changes)


def _totals(tables: list[dict[str, Any]]) -> str:
    """A model's time by module, by phase and by operator. The opening has the total."""
    parts = []
    for table in (table for table in tables if table["rows"]):
        parts += [
            f"<h2>By {escape(table['columns'][0])}</h2>",
            markup.table(table["columns"], table["rows"]),
        ]
        parts += [markup.paragraphs(table["lines"])] * (table is not tables[-1])
    return "\n".join(parts)


def _findings(data: Dataset, cases: Iterable[Any]) -> str:
    """The run's, and then those of its cases. Failures have a table of their own."""
    counts = Counter((f["severity"], f["code"], f["text"]) for own in cases for f in own)
    rows = [[f["severity"], f["code"], f["text"], "all"] for f in data.attrs.get("findings", ())]
    rows += [[*key, f"{n:,}"] for key, n in sorted(counts.items()) if key[0] != "failure"]
    return markup.table(["severity", "code", "text", "cases"], rows)


def make_report(
    title: str, answer: str, data: Dataset, figures: list[Figure], remarks: list[str]
) -> str:
    """`answer` is HTML."""
    frame = data.to_dataframe(data.outcome.dims).reset_index()
    findings = view.ours(data, "findings")
    if findings not in frame:
        frame[findings] = ""
    # A model's total lacks its skipped cases, so their reasons matter.
    has_reason = frame[findings].map(lambda own: any(one["code"] == "skipped" for one in own))
    tells = is_weighted(data) and has_reason
    frame = frame[(frame.outcome != "skipped") | tells].copy()
    axes = [*view.varying(data), *(name for name in data.coords if name not in data.dims)]
    if is_weighted(data):
        frame["calls x time_ms"] = frame.time_ms * frame.calls.astype(float)
        frame = frame.sort_values("calls x time_ms", ascending=False)

    def present(names: list[str]) -> list[str]:
        own = (view.ours(data, name) for name in names)
        return [name for name in own if name in frame and frame[name].notna().any()]

    def table(rows: Any, names: list[str]) -> str:
        cells = [
            [view.text(r[a]) for a in axes] + [_cell(n, r) for n in names]
            for r in rows.to_dict("records")
        ]
        return markup.table([*axes, *(name.removesuffix("_ms") for name in names)], cells)

    failures = frame[~frame.outcome.isin(["ok", "pending"])]
    title = escape(title)
    return "\n".join(
        [
            f"{HEAD}<title>{title}</title></head><body><h1>{title}</h1>",
            answer,
            _totals(data.attrs.get("totals", [])),
            *map(_image, figures),
            *(f"<p>{escape(remark)}</p>" for remark in remarks),
            _winners(data.attrs["tuning"]) if "tuning" in data.attrs else "",
            "<h2>Failures</h2>",
            table(failures, ["outcome", *present(["inferred", "evidence"])]),
            "<h2>Findings</h2>",
            _findings(data, frame[findings]),
            "<h2>Cases</h2>",
            table(frame, ["outcome", *present(TIMES + FIGURES + FLAGS)]),
            "<h2>Provenance</h2>",
            markup.table(
                ["what", "value"],
                list(
                    _facts(
                        "",
                        data.attrs
                        | dict.fromkeys(
                            (
                                "tuning",
                                "findings",
                                "caveats",
                                "totals",
                                "is_two_runs",
                                "names_cache",
                            )
                        ),
                    )
                ),
            ),
            "</body></html>\n",
        ]
    )
