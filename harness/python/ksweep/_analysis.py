"""`ksweep compare` and `ksweep plot`, for scripts and notebooks."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from ksweep._flags import flags_of, texts_of
from ksweep._home import Error, call
from ksweep._results import directory_of

if TYPE_CHECKING:
    import pandas
    import xarray
    from matplotlib.figure import Figure

    File = Union[str, os.PathLike[str]]
    Run = Union[xarray.Dataset, File]

FIGURES = ("speedup", "ratio", "low", "high", "time_ms", "baseline_time_ms", "error")


def compare(
    run: Run,
    new: Run | None = None,
    *,
    over: str | None = None,
    effect: str | None = None,
    force: bool = False,
    speedup: bool = False,
    output: File | Iterable[File] | None = None,
) -> pandas.DataFrame:
    """Does `ksweep compare`, on directories or on what `run` and `load` return.

    There is a row for each pair of cases. `attrs` has the means, the versions and the findings.
    `output` names .md, .json or .xml files to write too, and `speedup` picks the Markdown table.
    """
    import pandas

    runs = [directory_of(one) for one in (run, new) if one is not None]
    flags = flags_of({"over": over, "effect": effect, "force": force, "speedup": speedup})
    flags += flags_of({"output": output})
    with tempfile.TemporaryDirectory() as folder:
        sys.stderr.write(call("compare", *runs, *flags, "-o", f"{folder}/pairs.json"))
        found = json.loads(Path(folder, "pairs.json").read_bytes())
    rows = []
    for pair in found.pop("pairs"):
        case = {
            f"{axis}_axis" if axis in pair.keys() - {"case"} else axis: value
            for axis, value in pair.pop("case").items()
        }
        rows.append(case | pair)
    frame = pandas.DataFrame(rows).astype(dict.fromkeys(FIGURES, float))
    frame.attrs = found
    return frame


def plot(run: Run, new: Run | None = None, **flags: Any) -> Figure:
    """Does `ksweep plot`, with its flags as keywords: `plot(data, speedup="aten")`.

    `select` may be a dict. The figure shows itself in a notebook, and `savefig` writes it.
    """
    from ksweep._plot.main import make_figure
    from ksweep._plot.view import Request

    known = [name for name in Request.__annotations__ if name not in ("path", "new", "output")]
    if unknown := sorted(flags.keys() - known):
        raise Error(f"plot has no keyword {unknown[0]}; choose from {', '.join(known)}")
    if isinstance(chosen := flags.get("select"), Mapping):
        flags["select"] = ",".join(f"{a}={','.join(texts_of(v))}" for a, v in chosen.items())
    texts = {name: ",".join(texts_of(value)) for name, value in flags.items() if value is not None}
    return make_figure(run, new, Request("", "", **texts))
