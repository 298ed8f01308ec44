"""`run --script`: a benchmark that was written without ksweep runs as it is."""

import math
import signal

import ksweep as package
import pytest
import torch
from scripts import STYLES, by_size_and_arm, logged, printed, ran, run_script, script

styles = pytest.mark.parametrize("style", STYLES)


def assert_script_got_the_times(result, cases):
    expected = {key: case["time_ms"] or math.nan for key, case in cases.items()}
    assert printed(result) == pytest.approx(expected, nan_ok=True)


@styles
def test_a_plain_run_executes_it_once_and_exposes_an_arm_that_is_off(ksweep, style):
    result = run_script(ksweep, script(style))
    cases = by_size_and_arm(ksweep)
    assert len(cases) == 6
    assert logged(ksweep).count("start") == 1
    assert_script_got_the_times(result, cases)
    for (_, arm), case in cases.items():
        assert case["method"] == ("steady_clock" if style == "timer" else "steady_clock_cold")
        assert (case["checked"], "differs" in case["doubts"]) == (arm != "off", arm == "off")
    assert "=off against " in cases[8, "off"]["remarks"][0]


@styles
def test_a_crash_a_hang_and_a_lack_of_memory_each_cost_one_case(ksweep, style):
    faults = {("mine", 8): "segfault", ("mine", 16): "hang", ("mine", 24): "oom"}
    text = script(style, ["torch", "mine"], [8, 16, 24, 32, 40], faults | {("mine", 32): "raise"})
    result = run_script(ksweep, text, "--timeout", "3s", status=1)
    cases = by_size_and_arm(ksweep)
    outcomes = [cases[n, "mine"]["outcome"] for n in (8, 16, 24, 32, 40)]
    assert outcomes == ["crash", "timeout", "oom", "error", "ok"]
    assert cases[40, "mine"]["checked"]
    calls = [line for line in logged(ksweep) if line != "start"]
    assert len(calls) == len(set(calls)) == 6
    assert_script_got_the_times(result, cases)


@styles
def test_it_resumes_and_still_finds_the_partners_of_earlier_cases(ksweep, style):
    ksweep.write("bench.py", script(style, ["off", "torch"], [8], {("torch", 8): "gate"}))
    process = ksweep.start(*ksweep.arguments("--script=bench.py"))
    ksweep.wait_at_gate()
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert "unfinished" in ksweep("show", ksweep.output).stdout
    first = by_size_and_arm(ksweep)
    assert list(first) == [(8, "off")]
    ksweep.gate.touch()
    result = ksweep.run("--script=bench.py")
    cases = by_size_and_arm(ksweep)
    assert cases[8, "off"]["samples_ms"] == first[8, "off"]["samples_ms"] != []
    assert "differs" in cases[8, "off"]["doubts"]
    assert "unfinished" not in result.stdout
    assert_script_got_the_times(result, cases)


@styles
def test_a_reference_makes_a_difference_wrong_and_its_time_nan(ksweep, style):
    result = run_script(ksweep, script(style), "--reference", "torch", status=1)
    cases = by_size_and_arm(ksweep)
    assert {key for key, case in cases.items() if case["outcome"] == "wrong"} == {
        (8, "off"),
        (32, "off"),
    }
    assert all(case["checked"] for case in cases.values())
    assert_script_got_the_times(result, cases)


@styles
def test_axes_pick_cases_and_a_later_command_adds_more(ksweep, style):
    listed = run_script(ksweep, script(style), "--dry-run", n=8)
    assert listed.stdout.endswith("3 cases to run\n")
    assert logged(ksweep) == ["start"]
    assert not ksweep.output.exists()
    result = ksweep.run("--script=bench.py", n=8, arm="mine")
    assert [key for key, ms in printed(result).items() if not math.isnan(ms)] == [(8, "mine")]
    assert not by_size_and_arm(ksweep)[8, "mine"]["checked"]
    assert (
        "5 cases to run, 1 already finished" in ksweep.run("--script=bench.py", "--dry-run").stdout
    )
    ksweep.run("--script=bench.py", arm="torch,mine")
    assert [case["checked"] for case in ran(ksweep)] == [True] * 4


def test_the_other_commands_read_such_a_run(ksweep):
    run_script(ksweep, script("perf_report", ["torch", "mine"]), "--trace")
    saved = torch.load(ksweep.output / "results.pth")
    assert saved["coords"]["n"] == [8, 32]
    assert saved["coords"]["arm"] == ["torch", "mine"]
    assert ran(ksweep)[0]["trace_top1"] == "aten::softmax"
    assert "geomean" in ksweep("compare", ksweep.output, "--speedup").stdout
    ksweep("plot", ksweep.output, "--speedup", "torch", "-o", "speedup.png")
    logged(ksweep)
    assert "aten::amax" in ksweep("profile", ksweep.output, "--case", "n=32,arm=mine").stdout
    assert logged(ksweep) == ["start", "call mine 32"]
    assert "\nok " in ksweep("replay", ksweep.output, "--case", "n=8,arm=mine").stdout
    ksweep.run("--script=bench.py", "--again")
    assert "old is" in ksweep("compare", ksweep.output).stderr


def test_it_races_a_revision_and_hears_the_working_tree(ksweep):
    ksweep.write("kernel.py", "def f(x): return x + 1\n")
    text = """
from torch.utils.benchmark import Timer
import kernel, torch
for n in (8, 16):
    ms = Timer("f(x)", globals={"f": kernel.f, "x": torch.ones(n)}).timeit(10).median * 1e3
    with open("times.txt", "a") as file:
        print("RESULT", n, "f", ms, file=file)
"""
    ksweep.write("bench.py", text)
    ksweep.commit()
    ksweep.write("kernel.py", "import time\ndef f(x): time.sleep(0.002); return x + 1\n")
    ksweep.write("bench.py", "# Its lines have moved.\n" + text)
    flags = ("--against", "HEAD", "--replicates", "3", "--max-replicates", "3")
    ksweep.run("--script=bench.py", *flags)
    cases = ran(ksweep)
    assert [(c["case"]["env"], c["time_ms"] >= 2, c["replicates"]) for c in cases] == [
        ("base", False, 3),
        ("new", True, 3),
    ] * 2
    times = [
        float(line.split()[-1])
        for line in (ksweep.directory / "times.txt").read_text().splitlines()
    ]
    assert [ms >= 2 for ms in times] == [True, True]


REPORT = """
import os, torch, triton.testing as testing

@testing.perf_report([testing.Benchmark(
    x_names=["M", "N"], x_vals=[4, 8, 16], line_arg="provider", line_vals=["once", "twice"],
    line_names=["Once", "Twice"], plot_name=f"rate-{causal}", args={"causal": causal})
    for causal in (False, True)])
def bench(M, N, provider, causal):
    if M == 8 and provider == "once" and not os.path.exists("mended"):
        os.abort() if causal else torch.empty(2**50)
    x = torch.randn(M, N)
    for _ in range(2 if provider == "twice" else 1):
        ms = testing.do_bench(lambda: x.tril() if causal else x.exp())
    return 1 / ms

bench.run(save_path=".")
"""


def test_sizes_that_vary_together_are_listed_and_a_failed_set_up_costs_one_case(ksweep):
    run_script(ksweep, REPORT, status=1)
    cases = ran(ksweep)
    assert len(cases) == 18
    failed = [
        (c["case"]["M"], c["case"]["causal"], c["outcome"], c["stage"])
        for c in cases
        if c["outcome"] != "ok"
    ]
    assert failed == [(8, False, "oom", "set-up"), (8, True, "crash", "set-up")]
    assert list(torch.load(ksweep.output / "results.pth")["draws"]) == ["M", "N"]
    ksweep("plot", ksweep.output, "-x", "N", "-o", "curves.png")
    ksweep("profile", ksweep.output, "--case", "M=16,provider=twice,causal=true,call=2")
    table = ksweep.directory / "rate-True.csv"
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    assert [row[2] == "" for row in rows] == [False, True, False]

    before = table.read_text()
    assert "0 cases to run, 18 already" in ksweep.run("--script=bench.py", "--dry-run").stdout
    assert table.read_text() == before
    (ksweep.directory / "mended").touch()
    ksweep.run("--script=bench.py", "--retry", "oom,crash")
    assert {case["outcome"] for case in ran(ksweep)} == {"ok"}


HEAD = (
    "import collections, dataclasses, os, sys, time, torch\nfrom triton.testing import do_bench\n"
)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (
            """
secret, best = "hunter2", 1e9
for k in range(3, 5):
    n = 2**k
    x, start = torch.ones(n), time.time_ns()
    t_exp = do_bench(x.exp)
    line, count = f"{t_exp}", int(t_exp > 1e-9) if t_exp == t_exp else 0
    t_sin = do_bench(x.sin)
    flops = 3 * n
""",
            [{"n": n, "place": place} for n in (8, 16) for place in ("t_exp", "t_sin")],
        ),
        (
            """
Config = dataclasses.make_dataclass("Config", ["shape", "dtype", "secret"])
def run(config, function):
    return do_bench(lambda: function(torch.ones(config.shape, dtype=config.dtype)))
for config in [Config((2, 3), torch.float32, "hunter2"), Config((2, 3), torch.float64, "hunter2")]:
    [run(config, function) for function in (torch.exp, torch.sin)]
""",
            [{"dtype": d, "function": f} for d in ("float32", "float64") for f in ("exp", "sin")],
        ),
        (
            """
size = 2
while size < 8:
    for _ in range(2):
        ms = do_bench(lambda: None)
    size *= 2
""",
            [{"size": size, "repeat": repeat} for size in (2, 4) for repeat in (1, 2)],
        ),
        (
            "for case, env in [('a', 1), ('b', 1)]:\n    do_bench(lambda: None)",
            [{"case_": "a", "env_": 1}, {"case_": "b", "env_": 1}],
        ),
        ("do_bench(lambda: None)", [{"place": "bench.py:3"}]),
    ],
    ids=["derived", "fields", "repeats", "reserved", "single"],
)
def test_a_loop_is_named_by_the_variables_that_change(ksweep, text, labels):
    run_script(ksweep, HEAD + text)
    assert [{k: v for k, v in c["case"].items() if k != "threads"} for c in ran(ksweep)] == labels
    assert "hunter2" not in (ksweep.output / "journal.jsonl").read_text()
    assert "Nothing to run" in ksweep.run("--script=bench.py").stderr


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("print('usage')", 2, "ended without calling a timer"),
        ("import absent_module", 2, "before any case, the script raised an exception"),
        ("def broken(:", 2, "SyntaxError"),
        ("do_bench(int)\nsys.exit(3)\ndo_bench(float)", 1, "exited with status 3, at bench.py:4"),
        ("do_bench(int)\nsys.exit()\ndo_bench(float)", 0, "exited early, at bench.py:4"),
        ("do_bench(int)\nos.abort()", 1, "failed outside any timer: the worker died of signal 6"),
        ("int(do_bench(lambda: 1 / 0))", 1, "perhaps since a case without a time gave it NaN"),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = '7'\ndo_bench(int)", 0, "too late for any effect"),
    ],
)
def test_a_script_that_ends_badly_gets_a_message(ksweep, text, status, words):
    assert words in run_script(ksweep, HEAD + text, status=status).stderr
    assert ksweep.output.exists() == (status != 2)


def test_an_exit_at_its_end_is_no_early_one_and_its_files_are_closed(ksweep):
    text = """
import atexit, time
class SlowToEnd:
    def __del__(self, sleep=time.sleep): sleep(0.5)
slow = SlowToEnd()
atexit.register(lambda: (time.sleep(0.5), open("late.txt", "w").close()))
out = open("out.txt", "w")
def main():
    print(__name__, sys.argv[1:], do_bench(lambda: print("noise")) > 0, file=out)
    print("to stderr", file=sys.stderr)
if __name__ == "__main__":
    sys.exit(main())
"""
    result = run_script(ksweep, HEAD + text, "--", "-o", "a b", "--")
    assert "early" not in result.stderr
    assert "to stderr" in result.stderr
    assert "noise" not in result.stdout + result.stderr
    assert (ksweep.directory / "out.txt").read_text() == "__main__ ['-o', 'a b', '--'] True\n"
    assert (ksweep.directory / "late.txt").exists()
    assert "what follows -- was" in ksweep.run("--script=bench.py", status=2).stderr


@pytest.mark.parametrize("change", ["sizes = [4, 6, 8]", "sizes = [4]", "extra = 1"])
def test_another_path_on_a_restart_stores_nothing_under_the_wrong_case(ksweep, change):
    text = f"""
sizes, extra = [4, 8], 0
if os.path.exists("crashed"):
    {change}
def crash():
    open("crashed", "w").close()
    os.abort()
for n in sizes:
    x = torch.ones(n + (int(os.path.exists("crashed")) if {"extra" in change} else 0))
    do_bench(lambda: crash() if len(x) == 8 else x.exp())
"""
    assert "took another path" in run_script(ksweep, HEAD + text, status=2).stderr
    assert [(c["case"]["n"], c["outcome"]) for c in ran(ksweep)] == [(4, "ok"), (8, "crash")]


def test_a_case_that_the_script_chose_by_its_times_is_not_taken_for_another(ksweep):
    text = """
import time
best = min((20, 1), key=lambda ms: do_bench(lambda: time.sleep(ms / 1000)))
final = do_bench(lambda: time.sleep(best / 1000))
"""
    run_script(ksweep, HEAD + text, place="final")
    assert "took another path" in ksweep.run("--script=bench.py", status=2).stderr


@pytest.mark.parametrize("flags", [["--dry-run"], ["-a", "n=4"]], ids=" ".join)
def test_a_pass_without_all_the_times_leaves_the_scripts_files_alone(ksweep, flags):
    text = """
import pathlib, shutil, tempfile
times = [do_bench(lambda: n) for n in (4, 8)]
os.remove("removed")
pathlib.Path("unlinked").unlink()
shutil.rmtree("folder")
os.mkdir("folder")
torch.save(times, "saved")
assert len(torch.load("saved")) == 2
with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as one, open("part", "w") as other:
    one.write("new"), other.write("new")
os.replace(one.name, "replaced")
os.rename("part", "renamed")
assert open("renamed").read() == "new"
"""
    names = ["removed", "unlinked", "folder/inner", "saved", "replaced", "renamed"]
    (ksweep.directory / "folder").mkdir()
    for name in names:
        ksweep.write(name, "old")
    result = run_script(ksweep, HEAD + text, *flags)
    assert [(ksweep.directory / name).read_text() for name in names] == ["old"] * len(names)
    assert ("a run without -a writes its files" in result.stderr) == ("-a" in flags)


def test_an_edit_of_a_module_is_noticed(ksweep):
    ksweep.write("kernel.py", "def f(): pass\n")
    run_script(ksweep, HEAD + "import kernel\ndo_bench(kernel.f)")
    ksweep.write("kernel.py", "def f(): return 1\n")
    assert "kernel.py has changed" in ksweep.run("--script=bench.py", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-a", "m=8"], "unknown axis 'm'"),
        (["-a", "n=9"], "no case with n=9, only with n=8,32"),
        (["--fuzz", "3"], "leave out --fuzz with --script"),
        (["--compare", "arm"], "cannot take turns"),
        (["--timer", "measure"], "must be MODULE:FUNCTION"),
        (["--size", "3"], "own arguments go after --"),
    ],
)
def test_bad_flags_are_refused_and_leave_nothing(ksweep, flags, words):
    assert words in run_script(ksweep, script("loop"), *flags, status=2).stderr
    assert not ksweep.output.exists()


def test_it_runs_from_python(ksweep):
    path = ksweep.write("bench.py", HEAD + "for word in sys.argv[1:]:\n    do_bench(int)")
    data = package.run(None, script=path, arguments=["-x", "y"], budget="1ms", device="cpu")
    assert list(data.word.values) == ["-x", "y"]
    assert data.attrs["definition"]["script"]["arguments"] == ["-x", "y"]
