"""`tune --over autotune`, under Triton's interpreter."""

import json
import shutil
import subprocess

import pytest
from product import BUILD, ROOT

PYTHON = (BUILD / "lib/ksweep/python.txt").read_text().strip()
HEAD = "import torch\nfrom autotuned_kernels import *\n"
SCENARIO = """
import ksweep

@ksweep.scenario
def work(n):
    x, total = torch.randn(n), torch.zeros(1)
    return ksweep.Workload(run={run}, inputs=(x,), reference={reference})
"""
BRIEF = ["--timeout=4s", "--replicates=2", "--max-replicates=2"]


@pytest.fixture
def ksweep(ksweep):
    ksweep.env["TRITON_INTERPRET"] = "1"
    shutil.copy(ROOT / "tests/support/autotuned_kernels.py", ksweep.directory)
    return ksweep


def tune(ksweep, what, *flags, status=0, budget="40ms", **axes):
    words = ksweep.arguments(what, "--over=autotune", *BRIEF, *flags, **axes)
    words[words.index("1ms")] = budget
    return ksweep("tune", *words[1:], status=status)


def write_scenario(ksweep, set_up, run, reference=None):
    ksweep.write("work.py", HEAD + set_up + SCENARIO.format(run=run, reference=reference))


def outcomes(ksweep):
    return {(c["case"]["triton_kernel"], c["case"]["MODE"]): c["outcome"] for c in ksweep.cases()}


def dispatch(ksweep):
    return json.loads(ksweep.export("best.json", "--layout=dispatch").read_text())


def modes_taken(ksweep, set_up, *sizes):
    """By a program that has the exported file and no ksweep. Triton's own search gives "search"."""
    program = f"""{HEAD}
import best
best.apply()
def search(call, quantiles):
    print("search")
    return [0]
{set_up}
for n in {sizes}:
    double.do_bench = search
    launch(torch.ones(n))
    print(double.best_config.kwargs["MODE"])
"""
    command = [PYTHON, ksweep.write("program.py", program)]
    return subprocess.check_output(command, env=ksweep.env, text=True).split()


def test_the_fastest_right_one_wins_and_the_export_makes_the_kernel_take_it(ksweep):
    modes = ("crashes", "wrong", "slow", "hangs", "right", "lacks resources")
    set_up = f"double, launch = doubler(*{modes})"
    write_scenario(ksweep, set_up, "launch", "lambda x: 2 * x")
    assert "double" in tune(ksweep, "work.py", "--dry-run", n=8).stdout
    assert "Triton's pick is wrong" in tune(ksweep, "work.py", n=8).stdout
    assert list(outcomes(ksweep).values()) == ["crash", "wrong", "ok", "timeout", "ok", "error"]
    winner = {"MODE": "right", "num_warps": 16, "num_ctas": 1, "num_stages": 3}
    assert dispatch(ksweep)["rules"] == [{"when": [], "choose": winner}]
    assert ksweep.export("all.csv").read_text().startswith("n,threads,triton_kernel,autotune,MODE,")
    count = len(ksweep.timed())
    assert "Nothing to run" in tune(ksweep, "work.py", n=8).stderr
    assert len(ksweep.timed()) == count
    ksweep("replay", ksweep.output, "--case", "MODE=wrong", status=1)
    ksweep("plot", ksweep.output, "-o", "report.html")

    exported = ksweep.export("best.py", "--layout=dispatch")
    assert modes_taken(ksweep, set_up, 8, 100) == ["right", "right"]
    harmless, searched = (
        "double, launch = doubler(*['slow'] * 4, 'right')",
        ["search"] * 5 + ["slow"],
    )
    text = exported.read_text()
    exported.write_text(text.replace('"cpu, interpreted"', '"another GPU"'))
    assert modes_taken(ksweep, harmless, 8) == searched
    exported.write_text(text)
    kernels = ksweep.directory / "autotuned_kernels.py"
    kernels.write_text(
        kernels.read_text().replace("i = tl.arange", "# A remark.\n        i = tl.arange")
    )
    assert modes_taken(ksweep, harmless, 8) == ["right"]
    kernels.write_text(kernels.read_text().replace("2.1", "2.2"))
    assert modes_taken(ksweep, harmless, 8) == searched


@pytest.mark.parametrize("reference", [None, "lambda x: (2 * x[:8]).sum()[None]"])
def test_kernels_are_tuned_in_turn_even_if_the_first_configuration_is_wrong(ksweep, reference):
    set_up = """
times = iter([[1], [0], [1]])
double, launch = doubler("wrong", "slow", "right", do_bench=lambda call, quantiles: next(times))
"""
    write_scenario(
        ksweep, set_up, "lambda x: (add_up[(1,)](launch(x), total), total)[1]", reference
    )
    result = tune(ksweep, "work.py", n=8)
    assert ("answer that most of them agree on" in result.stdout) == (reference is None)
    found = outcomes(ksweep)
    assert {key for key, outcome in found.items() if outcome != "ok"} == {
        ("double", "wrong"),
        ("add_up", "wrong"),
    }
    table = dispatch(ksweep)
    assert [(rule["when"], rule["choose"]["MODE"]) for rule in table["rules"]] == [
        ([{"axis": "triton_kernel", "equals": "double"}], "right"),
        ([], "right"),
    ]
    assert [one["checked"] for one in table["together"]] == [True]
    assert table["shapes"][0]["over_baseline"]["speedup"] > 1


def test_pruning_is_honoured_and_a_run_grows_by_keys(ksweep):
    set_up = """
def prune(configs, arguments, **_):
    return configs[:2] if arguments["n"] > 8 else configs[1:]
double, launch = doubler("right", "slow", "right", prune_configs_by={"early_config_prune": prune})
"""
    write_scenario(ksweep, set_up, "launch", "lambda x: 2 * x")
    tune(ksweep, "work.py", n=8)
    tune(ksweep, "work.py", n=32)
    assert [(c["case"]["n"], c["case"]["num_warps"]) for c in ksweep.cases()] == [
        (8, 2),
        (8, 4),
        (32, 2),
        (32, 1),
    ]
    table = dispatch(ksweep)
    assert [(rule["when"], rule["choose"]["num_warps"]) for rule in table["rules"]] == [
        ([{"axis": "n", "at_most": 16}], 4),
        ([], 1),
    ]
    assert [shape["tritons_pick"] == shape["winner"] for shape in table["shapes"]] == [True] * 2


def test_a_script_is_tuned_although_its_own_test_meets_the_faults(ksweep):
    text = """
from triton.testing import do_bench
double, launch = doubler("crashes", "wrong", "slow", "unwritten", "right")
for n in (8, 16):
    x = torch.randn(n)
    y = launch(x)
    assert torch.equal(y, 2 * x)
    for arm, work in (("torch", lambda: 2 * x), ("triton", lambda: launch(x, y))):
        print(do_bench(work))
count = torch.zeros(1)
do_bench(lambda: count_once[(1,)](count))
"""
    ksweep.write("bench.py", HEAD + text)
    tune(ksweep, "--script=bench.py", n=16, arm="triton")
    assert list(outcomes(ksweep).values()) == ["crash", "wrong", "ok", "wrong", "ok"]
    assert [shape["winner"]["MODE"] for shape in dispatch(ksweep)["shapes"]] == ["right"]
    ksweep("replay", ksweep.output, "--case", "MODE=right")


def test_a_value_that_the_decorator_restores_does_not_drift(ksweep):
    text = "count = torch.zeros(1)\ntriton.testing.do_bench(lambda: count_once[(1,)](count))\n"
    ksweep.write("bench.py", HEAD + text)
    tune(ksweep, "--script=bench.py", budget="400ms")
    assert list(outcomes(ksweep).values()) == ["ok", "ok"]


def test_two_kernels_do_not_hide_each_others_faults(ksweep):
    set_up = """
_, first = doubler("unwritten", "slow", "right")
_, second = doubler("unwritten", "right", "slow")
"""
    write_scenario(ksweep, set_up, "lambda x: second(first(x, x * 0), x * 0)")
    tune(ksweep, "work.py", n=8)
    found = outcomes(ksweep)
    assert [key for key, outcome in found.items() if outcome != "ok"] == [
        ("double", "unwritten"),
        ("double_", "unwritten"),
    ]


def test_a_scripts_reference_outweighs_a_majority(ksweep):
    text = """
double, launch = doubler("wrong", "wrong", "right")
x = torch.randn(8)
for arm, work in (("triton", lambda: launch(x)), ("torch", lambda: 2 * x)):
    triton.testing.do_bench(work)
"""
    ksweep.write("bench.py", HEAD + text)
    assert "most of them" not in tune(ksweep, "--script=bench.py", "--reference=torch").stdout
    assert ksweep.column("outcome") == ["wrong", "wrong", "ok"]


@pytest.mark.parametrize(
    ("modes", "expected"),
    [(("right", "wrong"), ["ok"] * 2), (("wrong", "right", "slow"), ["wrong", "ok", "ok"])],
)
def test_a_written_tensor_is_a_workspace_only_if_most_differ_on_it(ksweep, modes, expected):
    set_up = f"double, launch = doubler(*{modes})\nspace = torch.zeros(8)"
    write_scenario(ksweep, set_up, "lambda x: (launch(x, space), x + 1)[1]")
    tune(ksweep, "work.py", n=8)
    assert ksweep.column("outcome") == expected


def test_configurations_that_are_split_evenly_have_no_winner(ksweep):
    write_scenario(ksweep, "double, launch = doubler('right', 'wrong')", "launch")
    assert "the configurations disagree" in tune(ksweep, "work.py", n=8, status=1).stdout
    (kernel,) = json.loads(ksweep.export("all.json").read_text())["meta"]["tuning"][
        "kernels"
    ].values()
    assert [one["MODE"] for one in kernel["faulty"]] == ["right", "wrong"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "no timed call launches a @triton.autotune kernel"),
        (["--shard=0/2"], "leave out --shard"),
    ],
)
def test_refusals(ksweep, flags, words):
    write_scenario(ksweep, "", "torch.exp")
    assert words in tune(ksweep, "work.py", *flags, n=8, status=2).stderr
