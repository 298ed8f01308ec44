"""Each timing method and each profiler, for work in C++ and in Python."""

import json
import re

import pytest
from product import ROOT


def test_doctor_finds_the_timer_and_cupti_sound(ksweep):
    states = dict(line.split()[:2] for line in ksweep("doctor").stdout.splitlines() if line)
    assert [states[part] for part in ("timer", "streams", "CUPTI", "NVML")] == ["ok"] * 4


def test_doctor_fails_a_timer_that_reads_too_much(ksweep, simulate):
    simulate(gap_ns=10_000)
    assert re.search(r"timer +FAILS +100 us reads 11\d", ksweep("doctor", status=2).stdout)


@pytest.mark.parametrize("method", ["auto", "events", "graph", "cupti"])
def test_every_method_serves_every_pass(ksweep, worker, method):
    axes = {"m": 64, "k": 64, "n": 64, "pass_": "fwd,bwd,fwd_bwd", "cache": "warm,cold"}
    ksweep.run("matmul", *worker, "--method", method, "--budget", "50ms", **axes)
    name = "cuda_" + method.replace("auto", "blocked")
    assert ksweep.column("method") == [name, name + "_cold"] * 3, ksweep.column("remarks")
    assert all(ksweep.column("checked"))
    assert all(clock > 0 for clock in ksweep.column("sm_clock_mhz"))


@pytest.mark.parametrize("method", ["auto", "graph"])
def test_work_that_waits_gets_plain_events(ksweep, worker, method):
    ksweep.run("aten::nonzero", "--args", "randn(999)", "--method", method, *worker)
    assert ksweep.column("method") == ["cuda_events"]


def test_no_sample_is_taken_while_the_allocator_grows(ksweep):
    flags = ["--samples", "1", "--method", "events"]
    ksweep.run(ROOT / "tests/support/growing.py", *flags, growing_calls=8)
    assert (ksweep.directory / "calls").read_text().startswith("g" * 8 + "s")


def test_a_cell_shares_its_method(ksweep):
    ksweep.run("householder", impl="ksweep,matrix_exp", b=2, d=16, r=4)
    assert ksweep.column("method") == ["cuda_events"] * 2


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("auto", "blocked blocked blocked blocked synchronized events"),
        ("graph", "graph graph blocked blocked synchronized events"),
        ("cupti", "cupti cupti cupti cupti cupti cupti"),
    ],
)
def test_all_the_work_of_a_call_is_timed_and_checked(ksweep, gpu_work, method, expected):
    modes = "current,forked,joined,stream_0,unjoined,waits"
    table = ksweep.run(gpu_work, "--method", method, "--budget", "30ms", mode=modes).stdout
    assert ksweep.column("method") == [f"cuda_{name}" for name in expected.split()], table
    assert all(ksweep.column("checked")), table
    alone, *others = ksweep.column("time_ms")
    assert min(others) > 0.9 * alone, table
    if method == "cupti":
        assert max(others) < 1.1 * alone, table
    assert "warm caches" in table.splitlines()[0]


def test_python_sees_no_other_stream_where_there_is_none(ksweep):
    statements = ("--stmt=x.softmax(0)", "--stmt=x.softmax(0).softmax(0)")
    ksweep.run(*statements, "--setup", "x = torch.ones(n, device=device)", n="1..20")
    assert set(ksweep.column("method")) == {"cuda_blocked"}


def test_work_on_a_second_gpu_is_said_to_be_left_out(ksweep, simulate):
    simulate(gpus=2)
    ksweep.device = "cuda:1"
    ksweep.run(
        "--stmt=torch.ones(9, device=f'cuda:{n % 2}'); torch.ones(9, device=device)", n="1,2,3"
    )
    assert [any("another GPU" in r for r in remarks) for remarks in ksweep.column("remarks")] == [
        False,
        True,
        False,
    ]


def test_a_comparison_repeats_what_may_have_bent_its_times(ksweep, simulate):
    simulate(clock_reasons=4, other_processes=1, context_events=0)
    flags = ("--compare", "us", "--replicates", "1", "--method", "cupti")
    result = ksweep.run("spin", *flags, us="50,100")
    ksweep("compare", "run", "-o", "a.md")
    for text in (result.stdout + result.stderr, (ksweep.directory / "a.md").read_text()):
        assert all(word in text for word in ("cupti", "throttled", "another process", "12.5")), text


def test_a_plot_of_cold_over_warm_claims_neither(ksweep):
    ksweep.run("matmul", m="2,4", k=2, n=2, cache="warm,cold")
    ksweep("plot", "run", "--ratio", "cold/warm", "-o", "a.svg")
    assert "warm caches" not in (ksweep.directory / "a.svg").read_text()


def test_work_on_the_host_alone_never_reads_as_nothing(ksweep):
    ksweep.run("--stmt=sum(range(1000))")
    assert ksweep.column("method") == ["cuda_events"]
    ksweep.anew().run("--stmt=sum(range(1000))", "--method", "cupti")
    assert ksweep.column("outcome") == ["skipped"]


def test_an_old_driver_still_finds_long_work_elsewhere(ksweep, gpu_work, simulate):
    simulate(context_events=0)
    table = ksweep.run(gpu_work, "--budget", "30ms", mode="current,joined,unjoined").stdout
    assert ksweep.column("method") == ["cuda_blocked", "cuda_events", "cuda_synchronized"], table
    assert "older than CUDA 12.5" in table


def test_a_compiled_function_may_record_its_graph_in_its_second_call(ksweep):
    setup = "x = torch.ones(64, 64, device=device)\n"
    setup += "f = torch.compile(lambda x: (x @ x).relu(), backend='cudagraphs')"
    ksweep.run("--stmt=with torch.no_grad(): f(x)", "--setup", setup, "--budget", "20ms")
    (case,) = ksweep.cases()
    assert case["method"] == "cuda_blocked", case["remarks"]
    assert 4 * 64 * 64 <= case["peak_bytes"] < 2**20  # The input, and no workspace.


def test_cupti_gives_work_that_waits_a_time_without_the_hosts(ksweep):
    ksweep.run("householder", "--method", "cupti", impl="ksweep,matrix_exp", b=2, d=16, r=4)
    assert ksweep.column("method") == ["cuda_cupti"] * 2
    assert ksweep.cases()[1]["time_ms"] < ksweep.cases()[1]["host_ms"]
    assert all(ksweep.column("peak_bytes"))


def test_cupti_takes_a_sample_again_if_records_were_dropped(ksweep, gpu_work, simulate):
    simulate(lossy_traces=3)
    ksweep.run(gpu_work, "--method", "cupti", mode="current")
    (case,) = ksweep.cases()
    assert case["remarks"] == ["2 samples lacked some of CUPTI's records, and did not count"]
    assert case["min_ms"] == pytest.approx(case["time_ms"], rel=0.001)


def test_a_trace_shows_how_each_kernel_was_launched(ksweep, worker):
    ksweep.run("aten::sum", "--args", "randn(4096)", *worker)
    lines = ksweep("profile", "run").stdout.splitlines()
    titles, row = (line.split() for line in lines[2:4])
    assert titles[4:8] == ["grid", "block", "registers", "shared"]
    events = json.loads((ksweep.output / "case-0.json").read_text())["traceEvents"]
    (launch,) = (event["args"] for event in events if event.get("cat") == "kernel")
    assert row[6:9] == [str(n) for n in (1, launch["block"][0], launch["registers per thread"])]
    assert launch["grid"] == [1, 1, 1] and launch["block"][0] >= 32 and launch["shared memory"] > 0


def test_every_table_and_file_names_the_gpu(ksweep, simulate):
    axes = {"impl": "ksweep,aten", "b": 1, "d": 4, "r": 4}
    texts = [ksweep.run("householder", **axes).stdout, ksweep("show", "run").stdout]
    texts.append(ksweep("compare", "run", "--over", "impl", "-o", "v.md", "-o", "v.xml").stdout)
    texts.append(ksweep("profile", "run", "--case", "impl=aten", "-o", "trace.json").stdout)
    for name in ("a.csv", "a.json", "a.md", "a.pth"):
        ksweep.export(name)
    ksweep.export("b.pth", "--layout", "torch-householder")
    ksweep("plot", "run", "-o", "a.html")
    files = [*ksweep.directory.glob("*.*"), *ksweep.output.glob("?*.*")]
    assert len(files) == 11
    assert [file.name for file in files if b"simulated" not in file.read_bytes()] == []
    assert all("simulated" in text.splitlines()[0] for text in texts)


def test_a_trace_counts_the_kernels_of_backward_too(ksweep, worker):
    ksweep.run("aten::exp", "--args", "randn(999)", "--trace", *worker, pass_="fwd,bwd,fwd_bwd")
    assert ksweep.column("trace_launches") == [1, 1, 2], ksweep.column("remarks")
    assert "exp" in ksweep.column("trace_top1")[0]
