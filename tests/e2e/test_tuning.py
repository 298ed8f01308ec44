"""`ksweep tune`, its exports, and parameters that belong to one impl."""

import json
import runpy
import subprocess

import ksweep as package
import pytest
from product import BUILD, INSTANT, ROOT

TEXT = "a\"\\ */ {0} ??/ é'); import os"


def tune(ksweep, what, *flags, status=0, **axes):
    return ksweep("tune", *ksweep.arguments(what, *flags, **axes)[1:], status=status)


def planted(ksweep, *flags, **axes):
    """slow=1 is the faster up to n=kink, and slow=2 past it."""
    what = ("--stmt=n, slow, kink, label", "--env", f"e={INSTANT}", "--over", "slow,label")
    return tune(ksweep, *what, *flags, **{"slow": "1,2", "label": "x", "n": "1,4096"} | axes)


def dispatch(ksweep):
    return json.loads(ksweep.export("best.json", "--layout", "dispatch").read_text())


def test_shards_refine_a_crossover_into_code_that_keeps_text_as_text(ksweep):
    flags = ("--refine", "n", "--resolution", "10%", "--replicates", "3")
    for shard in ("0/2", "1/2"):
        planted(ksweep, *flags, "--shard", shard, kink="100,1000", label=TEXT)
    timed = len(ksweep.timed())
    assert (
        "Nothing to run"
        in planted(ksweep, *flags, "--shard", "0/2", kink="100,1000", label=TEXT).stderr
    )
    assert len(ksweep.timed()) == timed
    assert "gives way to slow=2" in ksweep("show", "run").stdout
    assert "pending" not in ksweep.column("outcome")
    for crossover in dispatch(ksweep)["crossovers"]:
        assert (
            crossover["low"]
            <= crossover["shape"]["kink"]
            < crossover["high"]
            <= 1.1 * crossover["low"]
        )

    sizes = [(100, 0), (100, 90), (100, 111), (1000, 111), (1000, 10**9)]
    choose = runpy.run_path(ksweep.export("best.py", "--layout", "dispatch"))["choose"]
    chosen = [choose(kink=kink, n=n) for kink, n in sizes]
    assert chosen == [{"slow": slow, "label": TEXT} for slow in (1, 1, 2, 1, 2)]
    ksweep.export("main.h", "--layout", "dispatch")
    calls = "".join(f"show(choose({{.n = {n}, .kink = {kink}}}));" for kink, n in sizes)
    main = "using namespace tuned::main;\n"
    main += "void show(Config c) { std::cout << c.slow << c.label << '\\n'; }"
    ksweep.write("m.cpp", f'#include <iostream>\n#include "main.h"\n{main}\nint main() {{{calls}}}')
    subprocess.run(
        ["c++", "-std=c++20", "-Wall", "-Werror", "m.cpp"], cwd=ksweep.directory, check=True
    )
    printed = subprocess.check_output([ksweep.directory / "a.out"], text=True)
    assert printed.splitlines() == [f"{one['slow']}{TEXT}" for one in chosen]

    ksweep("plot", "run", "-o", "report.html")
    report = (ksweep.directory / "report.html").read_text()
    assert "the winner at each shape" in report
    assert TEXT not in report


def test_the_exported_code_refuses_a_shape_at_which_its_choice_was_wrong(ksweep):
    text = """
import ksweep, torch
def f(n, block):
    end = n // block * block
    return ksweep.Workload(lambda x: x[:end].sum(), (torch.randn(n),), reference=torch.sum)
"""
    ksweep.write("sums.py", text)
    flags = ("--over", "block", "--replicates", "2", "--max-replicates", "2")
    tune(ksweep, "sums.py", *flags, block="2,4", n="7,8", status=1)
    assert "n=7" in ksweep("export", "run", "--layout", "dispatch", "-o", "best.py").stderr
    choose = runpy.run_path(ksweep.directory / "best.py")["choose"]
    assert choose(n=8)["block"] in (2, 4)
    with pytest.raises(ValueError, match="no configuration that works"):
        choose(n=7)
    ksweep.export("best.h", "--layout", "dispatch")
    for n, status in ((8, 0), (7, 1)):
        ksweep.write(
            "m.cpp", f'#include "best.h"\nconstexpr auto c = tuned::best::choose({{{n}}});'
        )
        command = ["c++", "-std=c++17", "-fsyntax-only", "m.cpp"]
        assert subprocess.run(command, cwd=ksweep.directory).returncode == status


def test_more_candidates_reopen_a_tuning(ksweep):
    planted(ksweep, kink=10**6, slow="2,3")
    planted(ksweep, kink=10**6, slow="2,3,1")
    found = dispatch(ksweep)
    assert found["rules"] == [{"when": [], "choose": {"slow": 1, "label": "x"}}]
    gains = [shape["over_baseline"]["speedup"] for shape in found["shapes"]]
    assert gains == pytest.approx([2, 2], rel=0.01)


def test_bad_input_is_refused(ksweep):
    def refusal(*flags):
        return ksweep.refusal("tune", "householder", "-a", "impl=aten,wy", "-a", "d=8", *flags)

    assert "did you mean 'impl'?" in refusal("--over", "imp")
    assert "only the value 8" in refusal("--over", "d")
    assert "two or more whole numbers" in refusal("--over", "impl", "--refine", "d")
    assert "in --over too" in refusal("--over", "impl", "--refine", "impl")
    assert "give 2 or more" in refusal("--over", "impl", "--replicates", "1")
    assert "unknown impl 'nope'" in refusal("--over", "impl", "-a", "nope.r=1,2")
    assert "add r to --over" in refusal("--over", "impl", "-a", "wy.r=1,2")
    assert "add --impl mine=FILE" in ksweep.refusal("run", "spin", "-a", "mine.tile=1,2")
    ksweep.run("spin", us=1)
    assert "plain run" in ksweep.refusal("export", "run", "--layout", "dispatch", "-o", "x.py")
    script = ksweep(
        "submit", "spin", "-a", "us=1,2", "--over", "us", "-o", "x", "--shards", "2", "--dry-run"
    )
    assert " tune " in script.stdout


def test_a_function_is_tuned_from_python_and_only_a_right_one_wins(tmp_path):
    def doubling(x, way):
        import ctypes

        if way == "crashes":
            ctypes.string_at(0)
        return x if way == "wrong" else x + x

    data = package.tune(
        "aten::mul",
        tmp_path,
        {"n": 64, "impl": "mine", "mine.way": ["wrong", "crashes", "right"]},
        over=["way"],
        args="randn(n), 2",
        impl={"mine": lambda x, _, way: doubling(x, way)},
        device="cpu",
        budget="5ms",
        replicates=2,
    )
    assert data.outcome.values.ravel().tolist() == ["wrong", "crash", "ok"]
    assert data.winner.values.ravel().tolist() == [False, False, True]
    assert data.attrs["tuning"]["rules"][0]["choose"] == {"way": "right"}


@pytest.mark.parametrize("impls", ["a,b", "b,a"])
def test_an_impl_without_a_parameter_is_timed_once_and_shared(ksweep, impls):
    spec = f"stmt = 'impl, slow'\n[axes]\nimpl = '{impls}'\nb.slow = [2, 4, 8]"
    ksweep.run(ksweep.write("s.toml", spec), "--env", f"e={INSTANT}", "--compare", "impl")
    assert sorted(
        case["case"]["impl"] for case in ksweep.cases() if case["outcome"] == "ok"
    ) == list("abbb")
    ksweep("compare", "run", "-o", "pairs.json")
    pairs = json.loads((ksweep.directory / "pairs.json").read_text())["pairs"]
    figure = "ratio" if impls == "a,b" else "speedup"
    assert [pair[figure] for pair in pairs] == pytest.approx([1, 2, 4], rel=0.01)
    assert [pair["note"] for pair in pairs] == [""] * 3


def test_an_export_warns_of_a_partial_search_and_of_edited_code(ksweep):
    source = "def sin(x, way):\n    return x.sin()\n"
    flags = ("--args", "randn(8)", "--impl", f"mine={ksweep.write('k.py', source)}")
    flags += ("-a", "mine.way=1..50:+1", "--over", "way", "--search-time", "1us")
    shown = tune(ksweep, "aten::sin", *flags, "--replicates", "2", impl="mine").stdout
    assert "Only the baseline was tried" in shown
    export = ("export", "run", "--layout", "dispatch", "-o", "best.py")
    assert "has changed" not in ksweep(*export).stderr
    ksweep.write("k.py", source.replace("x.sin", "x.cos"))
    warnings = ksweep(*export).stderr
    assert "k.py has changed" in warnings
    assert "1 of 50 cases were tried" in warnings
    assert "1 of 50 cases were tried" in (ksweep.directory / "best.py").read_text()


def test_the_examples_are_tuned(ksweep):
    tiles = {"rows": 4, "depth": "3,8", "columns": 8, "unroll": "1,4", "n": 21}
    twice = ("--replicates", "2", "--max-replicates", "2")
    tune(ksweep, f"{BUILD}/tests/tiled_matmul.so", "--over", "depth,unroll", *twice, **tiles)
    assert dispatch(ksweep)["shapes"][0]["checked"]

    ksweep.anew().env["TRITON_INTERPRET"] = "1"
    blocks = ("-a", "impl=triton", "-a", "triton.rows=2,3", "--over", "rows")  # 3 does not compile.
    shown = tune(
        ksweep, ROOT / "scenarios/examples/triton_row_sums.py", *blocks, *twice, m=3, n=300
    )
    assert ksweep.column("outcome") == ["ok", "error"]
    assert dispatch(ksweep)["shapes"][0]["checked"]
    assert "that of its interpreter" in shown.stdout
    title = package.plot(ksweep.output).get_suptitle()
    assert "that of its interpreter" in " ".join(title.split())
