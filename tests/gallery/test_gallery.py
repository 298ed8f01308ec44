"""Every kernel of gallery.tsv must get its verdict at each level of --check, in both languages.

Its result `ok` is one that may or may not be checked. `says` is part of what the default level, or
else the strict one, says of it. $GALLERY_SEEDS=N tries more seeds than five.
"""

import csv
import os
from pathlib import Path

import pytest
from product import BUILD

HERE = Path(__file__).parent
ROWS = list(csv.DictReader((HERE / "gallery.tsv").read_text().splitlines(), delimiter="\t"))
SEEDS = range(int(os.environ.get("GALLERY_SEEDS", "5")))


def is_judged_right(row, case, level):
    text = f"{case['remarks']} {case['evidence']}"
    result = (
        case["outcome"]
        if case["outcome"] != "ok"
        else "checked"
        if case["checked"]
        else "unchecked"
    )
    said = (row["says"] or "") in text or (level == "strict" and row["levels"] == "both")
    if result == "unchecked" and not case["evidence"]:
        return False
    return said and row["result"] in (result, case["outcome"])


@pytest.mark.parametrize("level", ["default", "strict"])
@pytest.mark.parametrize("language", ["cpp", "python"])
@pytest.mark.parametrize("scenario", ["wrong", "right"])
def test_no_kernel_is_misjudged(ksweep, scenario, language, level):
    rows = {
        row["kernel"]: row
        for row in ROWS
        if row["scenario"] == scenario
        and row["workers"] in ("both", language)
        and row["levels"] in ("both", level)
    }
    listed = ksweep.directory / "kernels.csv"
    listed.write_text("kernel,pass\n" + "".join(f"{k},{row['pass']}\n" for k, row in rows.items()))
    code = f"{BUILD}/tests/gallery.so" if language == "cpp" else HERE / f"{scenario}.py"
    misjudged = []
    for seed in SEEDS:
        # Few samples, but a budget that holds all the repeats.
        flags = f"--check {level} --seed {seed} --budget 100ms --samples 2 --cases {listed.name}"
        ksweep.start(
            "run", f"{code}:{scenario}", "-o", ksweep.anew().output, *flags.split()
        ).communicate()
        cases = {case["case"]["kernel"]: case for case in ksweep.cases()}
        assert len(cases) == len(rows) > 30
        misjudged += [
            f"{kernel}, seed {seed}: {case['outcome']} {case['remarks']} {case['evidence']}"
            for kernel, case in cases.items()
            if not is_judged_right(rows[kernel], case, level)
        ]
    assert not misjudged, "\n".join(misjudged)
