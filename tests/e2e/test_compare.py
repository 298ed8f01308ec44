"""Comparisons, their reports and their gate; environments; and jobs."""

import os
import subprocess
import sys
import sysconfig
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from product import INSTANT
from scipy import stats

QUICK = ("--replicates", "2", "--max-replicates", "2")


def instant(ksweep, *flags, status=0, **axes):
    """A run whose times are those of the axis `slow`."""
    what = "--stmt=n, m, slow, label"
    return ksweep.run(
        what, "--env", f"e={INSTANT}", "--samples", "4", *flags, status=status, **axes
    )


def junit(ksweep, *arguments, status=0):
    ksweep("compare", *arguments, "-o", "report.xml", status=status)
    return ElementTree.parse(ksweep.directory / "report.xml").getroot()[0]


def properties(suite):
    return [{p.get("name"): p.get("value") for p in case.iter("property")} for case in suite]


def log_medians(ksweep):
    found = defaultdict(list)
    for record in ksweep.journal()[1:]:
        found[record["case"]["n"], record["case"]["slow"]] += [record["timing"]["median_ns"]]
    return {key: np.log(times) for key, times in found.items()}


def assert_intervals(suite, test_of):
    points = [dict(part.split("=") for part in case.get("name").split(",")[:2]) for case in suite]
    tests = [test_of(int(point["n"]), point.get("slow")) for point in points]
    found = (stats.false_discovery_control([test.pvalue for test in tests]) <= 0.05).sum()
    for ours, test in zip(properties(suite), tests, strict=True):
        assert abs(test.statistic) < 1e9  # Without variance, any quantile would do.
        interval = np.exp(test.confidence_interval(1 - 0.05 * max(found, 1) / len(tests)))
        assert [float(ours["low"]), float(ours["high"])] == pytest.approx(interval, rel=1e-9)


@pytest.mark.parametrize("replicates", [2, 5, 40])
def test_intervals_are_scipys(ksweep, replicates):
    flags = ("--replicates", replicates)
    instant(ksweep, *flags, n="1..3", slow="1,1.5")
    old = log_medians(ksweep)
    suite = junit(ksweep, "run", "--over", "slow")
    assert_intervals(suite, lambda n, _: stats.ttest_rel(old[n, 1.5], old[n, 1]))

    ksweep.output = ksweep.directory / "new"
    instant(ksweep, "--replicates", "3", slow="1,1.5", n="1..3")
    new = log_medians(ksweep)

    def welch(n, slow):
        return stats.ttest_ind(new[n, float(slow)], old[n, float(slow)], equal_var=False)

    assert_intervals(junit(ksweep, "run", "new"), welch)


def test_the_gate(ksweep):
    assert "1 slower, 1 same" in instant(ksweep, "--compare", "slow", slow="1,1.001,1.1").stdout
    for limit, status, words in (
        ("20%", 0, "passes"),
        ("3%", 3, "fails, with 1 case slower by 3%"),
    ):
        ksweep("compare", "run", "--fail-slower", limit, "-o", "pull.md", status=status)
        assert f"The gate {words}" in (ksweep.directory / "pull.md").read_text().partition("|")[0]
    suite = junit(ksweep, "run", "--fail-slower", "3%", status=3)
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite[1].find("failure").get("message").startswith("slower")
    saved = torch.load(ksweep.output / "results.pth")
    assert saved["tensors"]["replicates"].flatten().tolist() == [5, 5, 5]

    ksweep.output = ksweep.directory / "once"
    instant(ksweep, slow="1,1.001")
    assert "cannot be judged" in ksweep("compare", "once", "--over", "slow").stdout
    gate = ("--fail-slower", "3%")
    assert "--replicates" in ksweep("compare", "once", "--over", "slow", *gate, status=2).stderr
    assert "not interleaved" in ksweep("compare", "run", "once", *gate, status=3).stderr


def test_resuming_goes_on_with_the_replicates(ksweep):
    instant(ksweep, "--compare", "slow", n="1,2", slow="1,2")
    journal = ksweep.output / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[:10]))
    assert not torch.load(ksweep.export("part.pth"))["meta"]["complete"]
    instant(ksweep, "--compare", "slow", n="1,2", slow="1,2")
    assert ksweep.column("replicates") == [5] * 4
    assert len(ksweep.journal()) == len(lines) + 1  # An arm without its partner is timed again.


def test_the_pivot_table_and_labels_that_stay_text(ksweep):
    label = '<b>|"x"&@all'
    instant(ksweep, *QUICK, n="1,2", m="3,4", label=f"plain,{label}", threads="1,2")
    over = ("run", "--over", "label")
    blocks = ksweep("compare", *over, "--columns", "m", "-o", "r.md").stdout.split("\n\n")
    assert (blocks[1], blocks[3]) == ("threads=1", "threads=2")
    titles, *rows = blocks[2].splitlines()
    assert titles.split()[:5] == ["n", "plain", "(m=3)", label, "(m=3)"]
    assert [row.split()[0] for row in rows] == ["1", "2"]
    assert r'\<b\>\|"x"\&\@all' in (ksweep.directory / "r.md").read_text()
    assert junit(ksweep, *over)[0].get("classname") == label
    assert "Choose from n, m, threads" in ksweep.refusal("compare", *over, "--rows", "k")


def test_a_fuzzed_comparison_shows_its_extremes(ksweep):
    flags = ("--fuzz", "30", "--env", f"a={INSTANT}", "--env", f"b={INSTANT}", *QUICK)
    result = ksweep.run("unary", *flags)
    assert "import the same torch" in result.stderr
    blocks = result.stdout.split("\n\n")
    assert (blocks[1], blocks[3]) == ("The 10 lowest ratios of b", "The 10 highest")
    assert {"x_shape", "x_order", "x_steps"} <= set(blocks[2].split())
    assert "Geometric mean of the times of b over a: " in blocks[5]
    assert len(ksweep("compare", "run", "--all").stdout.split("\n\n")[1].splitlines()) == 31


def test_environments_with_different_inputs_get_no_verdict(ksweep):
    other = ksweep.directory / "other"
    other.write_text(f"#!/bin/sh\nSTAND_IN_INPUTS=other exec '{INSTANT}'\n")
    other.chmod(0o755)
    stdout = instant(ksweep, "--env", f"other={other}").stdout
    assert "1 not judged" in stdout and "inputs differ in value" in stdout


def make_environment(ksweep, name, borrows):
    prefix = ksweep.directory / name
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    packages = prefix / os.path.relpath(sysconfig.get_path("purelib"), sys.prefix)
    if borrows:
        (packages / "torch.pth").write_text(os.path.dirname(torch.__path__[0]))
    return packages


def test_a_broken_environment_or_a_missing_operator_loses_no_other_arm(ksweep):
    make_environment(ksweep, "bare", borrows=False)
    make_environment(ksweep, "plain", borrows=True)
    (make_environment(ksweep, "patched", borrows=True) / "zz.pth").write_text(
        "import torch; L = torch._L = torch.library.Library('aten', 'FRAGMENT'); "
        "L.define('twice(Tensor x) -> Tensor'); L.impl('twice', torch.neg, 'CPU')\n"
    )
    flags = [word for name in ("patched", "plain", "bare") for word in ("--env", f"{name}={name}")]
    flags += ["--args", "randn(9)", "--replicates", "1"]
    stderr = ksweep.run("aten::{op}", *flags, op="abs,twice", status=1).stderr
    assert "environment bare: " in stderr and "environment plain: unknown operator" in stderr
    assert ksweep.column("outcome") == ["ok", "ok", "error", "ok", "error", "error"]
    environments = torch.load(ksweep.output / "results.pth")["meta"]["environments"]
    assert environments["plain"]["torch_path"] == os.path.realpath(torch.__path__[0])
    digests = {str(r["inputs"]) for r in ksweep.journal()[1:] if r["outcome"] == "ok"}
    assert len(digests) == 1 and digests != {"None"}


@pytest.mark.skipif(
    "KSWEEP_OLD_TORCH" not in os.environ, reason="KSWEEP_OLD_TORCH names no environment"
)
def test_an_older_pytorch_is_compared_on_the_same_inputs(ksweep):
    flags = ("--env", f"old={os.environ['KSWEEP_OLD_TORCH']}", "--env", f"new={sys.executable}")
    arguments = ("--args", "randn(9, n, order=[1, 0]), dim=[0]", "--trace", *QUICK)
    stdout = ksweep.run("aten::sum", *flags, *arguments, n=64, pass_="fwd,fwd_bwd").stdout
    assert "2 comparisons" in stdout and "not judged" not in stdout
    assert [(c["outcome"], c["checked"], c["trace_launches"] > 0) for c in ksweep.cases()] == [
        ("ok", True, True)
    ] * 4
    environments = torch.load(ksweep.output / "results.pth")["meta"]["environments"]
    assert torch.__version__ > environments["old"]["torch"]


def test_a_torch_from_outside_the_environment_is_refused(ksweep):
    make_environment(ksweep, "bare", borrows=False)
    ksweep.env["PYTHONPATH"] = os.path.dirname(torch.__path__[0])
    assert "from PYTHONPATH" in ksweep.refusal(*ksweep.arguments("matmul", "--env", "a=bare"))


def test_jobs_get_cores_of_their_own(ksweep):
    if "--jobs 2 needs" in ksweep.start(*ksweep.arguments("spin", "--jobs", "2")).communicate()[1]:
        pytest.skip("this machine has one physical core")
    ksweep.output = ksweep.directory / "pinned"
    (ksweep.directory / "where.py").write_text(
        "import os, time, ksweep\n"
        "def f(n):\n"
        "    (core,) = os.sched_getaffinity(0)\n"
        "    assert os.environ['OMP_NUM_THREADS'] == os.environ['MKL_NUM_THREADS'] == '1'\n"
        "    open(f'core-{core}', 'w').close()\n"
        "    while sum(name.startswith('core-') for name in os.listdir()) < 2: time.sleep(0.01)\n"
        "    return ksweep.Workload(int, metrics={'core': core})\n"
    )
    ksweep.run("where.py", "--jobs", "2", n="1..4")
    assert len(set(ksweep.column("core")) & os.sched_getaffinity(0)) == 2


def verdicts_across(ksweep, *runs):
    """Of two runs of an operator, each with its own flags."""
    for name, flags in zip(("old", "new"), runs, strict=True):
        ksweep(
            "run", "aten::neg", "--env", f"e={INSTANT}", "--samples", 4, *QUICK, *flags, "-o", name
        )
    return [case["verdict"] for case in properties(junit(ksweep, "old", "new"))]


@pytest.mark.parametrize(
    "change", [("--args", "randn(4, 1000)"), ("--args", "randn(4)", "--seed", 1)]
)
def test_runs_on_other_inputs_are_not_judged(ksweep, change):
    assert verdicts_across(ksweep, ("--args", "randn(4)"), change) == ["not judged"]
    assert "Geometric mean" not in ksweep("compare", "old", "new").stdout
    assert "Geometric mean" in ksweep("compare", "old", "new", "--force").stdout


def test_another_setup_is_pointed_out(ksweep):
    def versions_say(setup):
        flags = ("--stmt=n", "--env", f"e={INSTANT}", "--setup", setup, *QUICK, "--again")
        return [ksweep.run(*flags, n=1).stdout, ksweep("compare", "run").stderr]

    ksweep.run("--stmt=n", "--env", f"e={INSTANT}", "--setup", "k = 1", *QUICK, n=1)
    assert not any("--setup" in said for said in versions_say("k = 1"))
    assert all("--setup" in said for said in versions_say("k = 2"))


def test_listed_cases_match_in_any_order_and_a_new_one_passes_the_gate(ksweep):
    (ksweep.directory / "a.csv").write_text("n\n1\n2\n")
    (ksweep.directory / "b.csv").write_text("n\n3\n2\n1\n")
    found = verdicts_across(ksweep, *(("--args", "randn(n)", "--cases", f"{x}.csv") for x in "ab"))
    assert found[0] == "new" and len(found) == 3 and not {"new", "missing"} & set(found[1:])
    ksweep("compare", "old", "new", "--fail-slower", "50%")


def test_a_geometric_mean_is_of_one_dtype(ksweep):
    flags = ("--env", f"e={INSTANT}", "--samples", 4, "--compare", "slow", *QUICK)
    table = ksweep.run("--stmt=slow, dtype", *flags, slow="1,2", dtype="float32,float16").stdout
    assert "over 1 in float32: 2.00x" in table and "over 1 in float16: 2.00x" in table
