"""A doubt goes wherever its time goes, and the gate passes only what it has judged."""

import csv
import json
import re
from xml.etree import ElementTree

import ksweep as package
import pytest
from matplotlib.text import Text
from product import INSTANT, ROOT

DECLARATIONS = (ROOT / "harness/core/finding.h").read_text().partition("to_array<FindingKind>")[2]
CODES = re.findall(r'^ {6}(?:\{|\w+\()"([^"]+)"', DECLARATIONS, re.MULTILINE)
DOUBTS = re.findall(r'(?:\{(?=.*", doubt)|wider_doubt\()"([^"]+)"', DECLARATIONS)
#: The figures from which a doubt follows.
FIGURES = {
    "throttled": {"throttled_samples": [0]},
    "shared GPU": {"other_processes": 1},
    "contended": {"contended": True},
    "unsteady": {"steady": False},
    "stalls": {"stalls": 3, "stalled_ns": 1e6},
}
#: The same for a doubt of the whole run, with a part of its text.
FACTS = {
    "old driver": ({"holds_every_stream": "false"}, "older than CUDA 12.5"),
    "interpreter": ({"TRITON_INTERPRET": "1", "packages": "triton 3.6.0"}, "its interpreter"),
}
OF_TWO_RUNS_OR_SHARDS = ("unlike runs", "mixed code")


def test_the_manual_lists_every_code():
    page = (ROOT / "docs/reference/findings.md").read_text()
    assert len(CODES) > len(DOUBTS) > 10
    assert [code for code in CODES if f"`{code}`" not in page] == []
    doubts = page.partition("## Doubts of a case")[2].partition("## Notes")[0]
    assert set(re.findall(r"^\| `([^`]+)`", doubts, re.MULTILINE)) == set(DOUBTS)


def plant(ksweep, doubt):
    """Gives it to every case with slow=1, and returns what a page of text then says."""
    header, *records = ksweep.journal()
    facts, words = FACTS.get(doubt, ({}, doubt))
    header["provenance"] |= facts
    for record in (one for one in records if one["case"]["slow"] == 1 and not facts):
        if doubt in FIGURES:
            record["timing"] |= FIGURES[doubt]
        elif doubt == "unchecked":
            record["checked"] = False
        else:
            record["findings"].append({"code": doubt, "severity": "doubt", "text": "planted"})
    ksweep.rewrite_journal([header, *records])
    return words


@pytest.mark.parametrize("doubt", [code for code in DOUBTS if code not in OF_TWO_RUNS_OR_SHARDS])
def test_a_doubt_reaches_every_output(ksweep, doubt):
    def written(name):
        return (ksweep.directory / name).read_text()

    def pages():
        ksweep("compare", "run", "-o", "pairs.md", "-o", "pairs.json", "-o", "pairs.xml")
        ksweep("compare", "run", "--speedup", "-o", "speedup.md")
        figure = package.plot(ksweep.output, speedup="2")
        return {
            "show": ksweep("show", "run").stdout,
            "export": ksweep.export("run.md").read_text(),
            "plot": " ".join(" ".join(one.get_text() for one in figure.findobj(Text)).split()),
            **{name: written(name) for name in ("pairs.md", "speedup.md", "pairs.xml")},
        }

    ksweep.write("c.csv", "n,calls\n1,10\n2,5\n")
    flags = ("--env", f"e={INSTANT}", "--samples", 12, "--cases", "c.csv", "--compare", "slow")
    ksweep.run("--stmt=n, slow", *flags, slow="2,1")
    clean = pages()
    words = plant(ksweep, doubt)
    for name, page in pages().items():
        assert page.count(words) > clean[name].count(words), name

    with ksweep.export("run.csv").open() as file:
        assert [row["doubts"] for row in csv.DictReader(file) if row["slow"] == "1"] == [doubt] * 2
    assert [case["doubts"] for case in ksweep.cases() if case["case"]["slow"] == 1] == [doubt] * 2
    data = package.load(ksweep.export("run.pth")).sel(slow=1)
    assert set(data.doubts.values.ravel()) == {doubt}
    findings = [*data.attrs["findings"], *data.findings.values.ravel()[0]]
    assert [one["code"] for one in findings if one["severity"] == "doubt"] == [doubt]

    verdicts = json.loads(written("pairs.json"))
    for part in (*verdicts["pairs"], *verdicts["totals"], verdicts["means"][1]):
        assert part["doubts"] == [doubt]
    assert package.compare(ksweep.output).doubts.tolist() == [[doubt]] * 2


@pytest.mark.parametrize("doubt", ["packed inputs", "contended", "interpreter"])
def test_a_doubt_reaches_a_tuning_and_its_report(ksweep, doubt):
    flags = ["--over=slow", "-aslow=2,1", "--budget=10ms", "-o", "run"]
    ksweep("tune", "--stmt=slow", f"--env=e={INSTANT}", *flags)
    words = plant(ksweep, doubt)
    assert words in ksweep("show", "run").stdout
    (shape,) = json.loads(ksweep.export("best.json", "--layout", "dispatch").read_text())["shapes"]
    assert doubt in shape["doubts"]
    ksweep("plot", "run", "-o", "report.html")
    assert f"<td>doubt</td><td>{doubt}</td>" in (ksweep.directory / "report.html").read_text()


def test_a_plot_of_speedups_takes_the_means_of_a_case_that_stalls(ksweep):
    ksweep.run("--stmt=n, slow", "--env", f"e={INSTANT}", "--samples", 12, slow="2,1", n="3,4")
    header, *records = ksweep.journal()
    for record in records:
        record["timing"] |= {"median_ns": 1e6, "mean_ns": 1e6}
        if record["case"]["slow"] == 1 and record["case"]["n"] == 4:
            record["timing"] |= FIGURES["stalls"] | {"mean_ns": 2e6}
    ksweep.rewrite_journal([header, *records])
    (panel,) = package.plot(ksweep.output, speedup="2").axes
    assert [1, 0.5] in [list(line.get_ydata()) for line in panel.lines]
    assert panel.get_ylim()[1] >= 1.05


def test_a_column_of_ours_gives_way_to_the_users_name(ksweep):
    ksweep.run("--stmt=doubts, samples", "--env", f"e={INSTANT}", doubts="a,b", samples=7)
    data = package.load(ksweep.output)
    assert data.samples.values.tolist() == [7]
    assert {"ksweep:samples", "ksweep:doubts"} <= set(data.data_vars)
    assert package.plot(data).axes
    refused = ksweep.anew().arguments("--stmt=time_ms", "--env", f"e={INSTANT}", time_ms=1)
    assert "time_ms" in ksweep.refusal(*refused)


KERNELS = """
import itertools, time
import ksweep, torch

def slow_reference(x):
    time.sleep(2)
    return x + 1

def zeros(impl):
    run = {"base": lambda x: x + 1, "zeros": lambda x: x * 0}
    return ksweep.Workload(run, (torch.randn(4),), slow_reference)

def stalls():
    calls = itertools.count(1)
    return lambda: time.sleep(0.05 if next(calls) % 10 == 0 else 0.001)

def remembers(impl):
    kept = []
    def honest(x, a, b):
        return x @ (a @ b)
    def remembering(x, a, b):
        kept[:] = kept or [a @ b]
        return x @ kept[0]
    inputs = tuple(torch.randn(rows, 32) for rows in (4, 32, 32))
    return ksweep.Workload({"honest": honest, "remembers": remembering}, inputs, honest)
"""


def test_the_gate_does_not_pass_zeros_whose_check_did_not_finish(ksweep):
    ksweep.write("k.py", KERNELS)
    flags = ("--compare=impl", "--check-timeout=200ms", "--replicates=2", "--max-replicates=2")
    ksweep.run("k.py:zeros", *flags, impl="base,zeros")
    gate = ksweep("compare", "run", "--fail-slower", "900%", "-o", "r.xml", status=2)
    assert "longer --check-timeout" in gate.stderr
    (error,) = ElementTree.parse(ksweep.directory / "r.xml").iter("error")
    assert "its check did not finish" in error.get("message")


def test_a_kernel_that_stalls_has_its_mean_beside_its_median(ksweep):
    ksweep.write("k.py", KERNELS)
    assert "stalls: its mean is" in ksweep.run("k.py:stalls", "--samples", 100).stdout
    (case,) = ksweep.cases()
    assert "stalls" in case["doubts"].split(",")
    assert case["mean_ms"] > 1.5 * case["time_ms"]


def test_a_speedup_from_ignoring_inputs_carries_that_doubt(ksweep):
    ksweep.write("k.py", KERNELS)
    ksweep.run("k.py:remembers", impl="honest,remembers")
    assert "packed inputs: it ignores new" in ksweep("compare", "run", "--speedup").stdout
