"""A run takes more cases in its own directory, and keeps its earlier versions."""

import json
import os
import random

import pytest
import torch
from product import INSTANT

MATMUL = {"m": 2, "k": 2}
SLEEP = """
import time
def s(n=1):
    return lambda: time.sleep({seconds})
"""


def new_cases(ksweep, *arguments, **axes):
    before = ksweep.timed()
    ksweep.run(*arguments, **axes)
    assert ksweep.timed()[: len(before)] == before
    return [record["case"] for record in ksweep.timed()[len(before) :]]


def test_more_values_run_only_what_is_new(ksweep):
    ksweep.run("matmul", **MATMUL, n="2,8")
    times = ksweep.column("time_ms")
    assert [case["n"] for case in new_cases(ksweep, "matmul", **MATMUL, n="2,4")] == [4]
    saved = torch.load(ksweep.output / "results.pth")
    assert saved["coords"]["n"] == [2, 4, 8]
    assert saved["tensors"]["time_ms"].flatten()[::2].tolist() == times
    assert new_cases(ksweep, "matmul", **MATMUL, n="8,4") == []


def test_more_draws_rows_and_replicates(ksweep):
    fuzzed = ("sparse_unary", "--samples", "1", "--fuzz")
    ksweep.run(*fuzzed, "2")
    assert {case["draw"] for case in new_cases(ksweep, *fuzzed, "3")} == {2}

    ksweep.write("c.csv", "m,k,n\n1,2,3\n4,5,6\n")
    ksweep.anew().run("matmul", "--cases", "c.csv")
    first = {case["case"]["m"]: case["time_ms"] for case in ksweep.cases()}
    ksweep.write("c.csv", "m,k,n\n7,8,9\n4,5,6\n1,2,3\n")
    assert len(new_cases(ksweep, "matmul", "--cases", "c.csv")) == 1
    assert first.items() < {case["case"]["m"]: case["time_ms"] for case in ksweep.cases()}.items()

    assert len(new_cases(ksweep, "matmul", "--cases", "c.csv", "--replicates", "3")) == 6
    assert ksweep.column("replicates") == [3, 3, 3]


def test_one_more_impl_runs_alone(ksweep):
    ksweep.write(
        "s.py",
        "import ksweep, torch\n"
        "def s(): return ksweep.Workload(torch.neg, torch.ones(4), torch.neg)",
    )
    ksweep.write("k.py", "def f(x): return -x")
    ksweep.run("s.py")
    assert [case["impl"] for case in new_cases(ksweep, "s.py", "--impl", "a=k.py")] == ["a"]
    assert [case["impl"] for case in new_cases(ksweep, "s.py", "--impl", "b=k.py")] == ["b"]
    assert [case["impl"] for case in ksweep.column("case")] == ["original", "a", "b"]
    assert ksweep.column("outcome") == ["ok"] * 3


def test_a_larger_budget_retimes_the_unsteady_cases_once(ksweep):
    what = ("--setup=import time", "--stmt", "time.sleep(n / 1000)")
    assert "larger --budget" in ksweep.run(*what, n=5).stdout
    assert new_cases(ksweep, *what, n=5) == []
    assert len(new_cases(ksweep, *what, "--budget", "100ms", n=5)) == 1
    assert ksweep.column("samples")[0] > 3
    assert new_cases(ksweep, *what, "--budget", "100ms", n=5) == []

    steady = ("--stmt=n", "--env", f"e={INSTANT}")
    ksweep.anew().run(*steady, "--budget", "300ms", n=1)
    assert ksweep.column("steady") == [True]
    assert new_cases(ksweep, *steady, "--budget", "1s", n=1) == []


@pytest.mark.parametrize("seed", range(8))
def test_any_commands_and_shards_time_each_case_once(ksweep, seed):
    dice, asked = random.Random(seed), set()
    for _ in range(4):
        axes = {name: dice.sample(range(1, 6), dice.randint(1, 3)) for name in dice.sample("ab", 2)}
        asked |= {(a, b) for a in axes["a"] for b in axes["b"]}
        texts = {name: ",".join(map(str, values)) for name, values in axes.items()}
        count = dice.randint(1, 3)
        for index in dice.sample(range(count), count):
            ksweep.run(
                "--stmt=a, b", "--env", f"e={INSTANT}", "--shard", f"{index}/{count}", **texts
            )
    assert sorted((r["case"]["a"], r["case"]["b"]) for r in ksweep.timed()) == sorted(asked)
    outcomes = {(c["case"]["a"], c["case"]["b"]): c["outcome"] for c in ksweep.cases()}
    assert {case for case, outcome in outcomes.items() if outcome == "ok"} == asked
    assert set(outcomes.values()) <= {"ok", "skipped"}


def test_without_a_directory_the_run_says_where_it_went(ksweep):
    command = ("run", "matmul", "--device", "cpu", "--budget", "1ms", "-am=2", "-ak=2")
    assert "Results go to runs/matmul\n" in ksweep(*command, "-an=2").stderr
    assert "Results go to runs/matmul\n" in ksweep(*command, "-an=4").stderr
    assert "2 ok" in ksweep("show", "runs/matmul").stdout
    assert "Results go to runs/matmul-2\n" in ksweep(*command, "-an=2", "--seed", "1").stderr


def test_again_keeps_each_version_and_shows_the_change(ksweep):
    flags = ("s.py", "--replicates", "3", "--samples", "5")
    ksweep.write("s.py", SLEEP.format(seconds=0.002))
    ksweep.run(*flags)
    first = {name: (ksweep.output / name).read_bytes() for name in ("journal.jsonl", "results.pth")}
    ksweep.write("s.py", SLEEP.format(seconds=0.06))
    assert "x slower" in ksweep.run(*flags, "--again").stdout
    assert "x slower" in ksweep("show", "run").stdout
    assert {path.name: path.read_bytes() for path in ksweep.output.glob("versions/1/*")} == first
    assert torch.load(ksweep.output / "results.pth")["tensors"]["time_ms"].item() >= 60

    ksweep("compare", "run", "--fail-slower", "50%", "-o", "pairs.json", status=3)
    (pair,) = json.loads((ksweep.directory / "pairs.json").read_text())["pairs"]
    assert (pair["arm"], pair["verdict"]) == ("new", "slower")
    assert pair["speedup"] == pytest.approx(1 / pair["ratio"])


def test_shards_that_are_each_given_again_make_one_version(ksweep):
    what = ("--stmt=a", "--env", f"e={INSTANT}", "-a", "a=1..6")
    ksweep.run(*what)
    for version in ("1", "2"):
        for index in (1, 0):
            ksweep.run(*what, "--again", "--shard", f"{index}/2")
        assert max(path.name for path in ksweep.output.glob("versions/*")) == version
        assert ksweep.column("outcome") == ["ok"] * 6


def test_again_does_not_join_a_shard_to_an_earlier_round(ksweep):
    what = ("--stmt=a", "--env", f"e={INSTANT}", "-a", "a=1..6")
    ksweep.run(*what)
    ksweep.run(*what, "--again", "--shard", "0/2")
    os.utime(ksweep.output / "journal-0-of-2.jsonl", (1e9, 1e9))
    late = ksweep.arguments(*what, "--again", "--shard", "1/2")
    assert "give --again to shard 0 first" in ksweep.refusal(*late)
    ksweep.run(*what, "--shard", "1/2")
    assert ksweep.column("outcome") == ["ok"] * 6


def test_again_archives_the_tensors_of_what_the_journal_holds(ksweep):
    what = ("--stmt=a", "--env", f"e={INSTANT}", "-a", "a=1..3")
    ksweep.run(*what)
    ksweep.rewrite_journal(ksweep.journal()[:-1])  # As if results.pth were an earlier command's.
    ksweep.run(*what, "--again")
    kept = torch.load(ksweep.output / "versions/1/results.pth")
    assert not kept["meta"]["complete"]
    assert kept["tensors"]["time_ms"].isnan().sum() == 1


def test_after_an_again_that_timed_nothing_show_names_the_earlier_version(ksweep):
    what = ("--stmt=1", "--env", f"e={INSTANT}")
    ksweep.run(*what)
    ksweep.run(*what, "--again")
    (ksweep.output / "journal.jsonl").unlink()
    assert "is safe; give run/versions/1" in ksweep.refusal("show", "run")


def test_the_total_follows_the_latest_file_of_cases(ksweep):
    def total_for(rows):
        ksweep.write("c.csv", f"slow,calls\n{rows}")
        ksweep.run("--stmt=slow", "--env", f"e={INSTANT}", "--cases", "c.csv")
        return sum(case["case"]["calls"] * case["time_ms"] for case in ksweep.cases())

    assert total_for("1,10\n100,1\n") == pytest.approx(110, rel=0.002)
    assert total_for("1,10\n2,1\n") == pytest.approx(12, rel=0.002)
    assert "Total: 12.0 ms, for 11 calls" in ksweep("show", "run").stdout
    assert total_for("1,10\n100,1\n") == pytest.approx(110, rel=0.002)


def test_a_tuning_says_where_a_candidate_was_never_asked_for(ksweep):
    command = ("tune", "--stmt=n, slow", "--env", f"e={INSTANT}", "--over", "slow", "-o", "run")
    command += ("--budget=10ms",)
    ksweep(*command, "-an=1..4", "-aslow=2,3")
    assert "10 of 12 cases were tried" in ksweep(*command, "-an=1,2", "-aslow=1,2,3").stdout
    shapes = json.loads(ksweep.export("best.json", "--layout", "dispatch").read_text())["shapes"]
    assert [shape["regret"] for shape in shapes] == [0, 0, None, None]
    assert ["untried" in shape["doubts"] for shape in shapes] == [False, False, True, True]


def test_a_version_that_was_half_moved_is_finished(ksweep):
    ksweep.run("matmul", **MATMUL, n=2)
    (ksweep.output / "versions/moving").mkdir(parents=True)
    (ksweep.output / "results.pth").rename(ksweep.output / "versions/moving/results.pth")
    ksweep.run("matmul", **MATMUL, n=2)
    kept = {path.name for path in ksweep.output.glob("versions/*/*")}
    assert kept == {"journal.jsonl", "results.pth"}
    assert "1 ok" in ksweep("show", "run/versions/1").stdout


def test_a_run_that_interleaves_is_judged_by_its_arms_whatever_its_versions(ksweep):
    what = ("--stmt=slow", "--env", f"e={INSTANT}", "-a", "slow=1,1.5")
    ksweep.run(*what)
    assert "to interleave the arms" in ksweep.run(*what, "--compare", "slow").stderr
    ksweep("compare", "run", "--fail-slower", "3%", status=3)
    ksweep.run(*what, "--compare", "slow", "--again")
    ksweep("compare", "run", "--fail-slower", "3%", status=3)


def test_versions_have_a_mean_for_each_arm(ksweep):
    what = ("--stmt=1", "--stmt=2", "--env", f"e={INSTANT}", "--replicates", "2")
    ksweep.run(*what)
    ksweep.run(*what, "--again")
    assert ksweep("compare", "run").stdout.count("Geometric mean") == 2
