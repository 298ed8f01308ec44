"""What profilers see, and what ksweep makes of it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from product import BUILD, HAS_CUDA

NCU = shutil.which("ncu")
needs_ncu = pytest.mark.skipif(not NCU, reason="Nsight Compute is not installed")
needs_nvtx = pytest.mark.skipif(not HAS_CUDA, reason="this build has no NVTX")


def record_ranges(ksweep):
    log = ksweep.directory / "nvtx.log"
    recorder = BUILD / "tests/nvtx_recorder.so"
    ksweep.env |= {"NVTX_INJECTION64_PATH": str(recorder), "NVTX_LOG": str(log)}
    return log


def nestings(log):
    """For each range, its name after those of the ranges around it."""
    open_ranges, found = [], set()
    for line in log.read_text().splitlines():
        _, event, identifier, *name = line.split(" ", 3)
        if event == "end":
            assert open_ranges.pop()[0] == identifier
        else:
            open_ranges.append((identifier, name[0]))
            found.add(tuple(name for _, name in open_ranges))
    assert open_ranges == []
    return found


@needs_nvtx
def test_nvtx_ranges_enclose_each_case_phase_and_sample(ksweep, worker):
    log = record_ranges(ksweep)
    ksweep.run("aten::sin", "--args", "randn(n)", "--samples", "3", *worker, n="2,3")
    domain, env = "ksweep@", "env=ours " if worker else ""
    seen = nestings(log)
    assert all(name.startswith(domain) for names in seen for name in names)
    seen = {tuple(name.removeprefix(domain) for name in names) for names in seen}
    phases = [(), ("prepare",), ("check",), ("first_call",), ("first_call", "sample")]
    phases += [("measure",), ("measure", "sample")]
    cases = [f"aten::sin n={n} {env}pass=fwd dtype=float32 threads=1" for n in (2, 3)]
    # A sample that the machine interrupts can be too long to get a warm-up.
    assert {s for s in seen if "warmup" not in s} == {(c, *p) for c in cases for p in phases}


@needs_nvtx
def test_nsight_wraps_one_call_of_one_case(ksweep):
    ksweep.output = ksweep.directory / "it's 100%"
    ksweep("run", "--stmt", "[1, 2]", "--stmt", "3 * 4", "--budget", "1ms", "-o", ksweep.output)
    profile = ("profile", ksweep.output, "--case", "stmt=[1, 2]", "--with")
    ncu = shlex.split(ksweep(*profile, "ncu", "--dry-run").stdout)
    nsys = shlex.split(ksweep(*profile, "nsys", "--dry-run").stdout)
    assert ncu[ncu.index("--clock-control") + 1] == "none"
    assert ncu[ncu.index("--export") + 1].endswith("100%%/case-0.ncu-rep")
    replay = ncu[ncu.index("replay") :]
    assert nsys[-len(replay) :] == replay

    log = record_ranges(ksweep)
    ksweep(*replay)
    assert log.read_text().count("@profile\n") == 1
    assert {names[0] for names in nestings(log)} == {"ksweep@stmt stmt=_1_ 2_ threads=1"}


def test_one_call_of_a_case_reads_no_record(ksweep):
    ksweep.run("spin", us=1)
    with (ksweep.output / "journal.jsonl").open("a") as journal:
        journal.write("damage\n")
    (ksweep.output / "journal-0-of-2.jsonl").write_text('{"crc32":"12')  # A shard just starting.
    assert "damaged" in ksweep("replay", "run").stderr
    assert ksweep("replay", "run", "--once").stderr == ""
    assert "damaged" not in ksweep("profile", "run").stderr
    assert "no journal" in ksweep.refusal("replay", ".", "--once")


@pytest.mark.parametrize(
    ("names", "rule"),
    [
        (["a__b.sum,a__c.sum"], "by itself"),
        (["regex:dram.*"], "by itself"),
        (["dram__bytes"], "--metrics dram__bytes`"),
        (["dram__bytes.per_second"], "needs a suffix"),
        (["occupancy"], "UNIT__NAME.SUFFIX"),
        (["launch__grid_size.sum"], "write launch__grid_size"),
        (["a__b.sum", "a__b.sum"], "once"),
    ],
)
def test_a_malformed_counter_is_refused(ksweep, names, rule):
    (ksweep.directory / "s.toml").write_text(f'scenario = "spin"\ncounter = {names}')
    for words, start in (
        (["spin", *(f"--counter={name}" for name in names)], "--counter"),
        (["s.toml"], "s.toml:2: counter"),
    ):
        refusal = ksweep.refusal("run", *words, "--dry-run")
        assert f"{start} '{names[0]}' " in refusal and rule in refusal


def test_a_counter_is_a_setting_that_implies_the_others(ksweep):
    ksweep.run("spin", us=1)
    (ksweep.directory / "s.toml").write_text('scenario = "spin"\ncounter = "a__b.sum"')
    again = ksweep.arguments("s.toml", us=1)
    changes = "--counters was false, now true; --counter was unset, now "
    assert changes + "a__b.sum." in ksweep.refusal(*again)
    flags = ["--counter", "a__c.sum", "--counter", "inst_executed"]
    assert changes + "a__c.sum,inst_executed." in ksweep.refusal(*again, *flags)
    script = ksweep("submit", "spin", *flags, "-o", "new", "--shards", "1", "--dry-run").stdout
    assert "--counter=a__c.sum --counter=inst_executed" in script


def test_a_trace_becomes_tensors_and_a_file(ksweep, worker):
    flags = ("--args", "randn(n, n), randn(n, n)", "--trace", *worker)
    assert "aten::mm" in ksweep.run("aten::mm", *flags, n=64, pass_="fwd,bwd").stdout
    saved = torch.load(ksweep.output / "results.pth")
    tensors = saved["tensors"]
    assert tensors["trace_launches"].flatten().tolist() == [1, 4]  # Two t and two mm.
    names = saved["meta"]["labels"]["trace_top1"]
    assert names[tensors["trace_top1"].flatten()[0]] == "aten::mm"
    assert tensors["trace_top2"].flatten()[0] == -1
    assert (tensors["trace_top1_ms"] <= tensors["trace_kernel_ms"]).all()

    assert "4 operators in" in ksweep("profile", "run", "--case", "pass=bwd").stdout
    events = json.loads((ksweep.output / "case-1.json").read_text())["traceEvents"]
    products = [event for event in events if event["name"] == "aten::mm"]
    assert [event["ph"] for event in products] == ["X", "X"]
    assert 0 <= products[0]["ts"] < products[0]["ts"] + products[0]["dur"] <= products[1]["ts"]


def test_a_trace_leaves_out_the_profilers_first_call():
    from ksweep._worker.tracing import trace_operators

    calls = [torch.zeros, torch.ones]
    trace = trace_operators(lambda: torch.arange(2), lambda: calls.pop(0)(2))
    assert "aten::ones" in trace["names"]
    assert not {"aten::zeros", "aten::arange"} & set(trace["names"])


def test_no_process_that_has_traced_is_ever_timed(ksweep):
    (ksweep.directory / "watched.py").write_text(
        "import os, torch, ksweep\n"
        "traced = []\n"
        "def f(n):\n"
        "    def run():\n"
        "        if torch.autograd.profiler._is_profiler_enabled:\n"
        "            traced.append(n)\n"
        "            if n == 2: os.abort()\n"
        "        torch.ones(1)\n"
        "    return ksweep.Workload(run, metrics=lambda _: {'traced': len(traced)})\n"
    )
    ksweep.run("watched.py", "--trace", n="1,2,3")
    assert ksweep.column("traced") == [0, 0, 0]
    assert ksweep.column("trace_launches") == [1, None, 1]
    assert ksweep.column("remarks")[1][0].startswith("trace unavailable: crash")


def test_cold_cases_are_labelled_and_rates_have_peaks(ksweep, worker):
    ksweep.run("matmul", *worker, m=32, k=32, n=32, cache="cold,warm")
    cold, warm = ksweep.cases()
    assert (cold["method"], warm["method"]) == ("steady_clock_cold", "steady_clock")
    for rate in ("flops", "bytes"):
        peaks = [case[f"{rate}_per_s"] / case[f"{rate}_share"] for case in (cold, warm)]
        assert peaks[0] == pytest.approx(peaks[1])


def test_a_rate_has_the_peak_of_the_dtype_that_does_the_work(ksweep):
    body = """
    x = torch.randn(32, 32).to(getattr(torch, given))
    return ksweep.Workload(lambda x: x @ x, (x,), flops=2 * 32**3)
    """
    ksweep.write("s.py", f"import ksweep, torch\ndef f(given):{body}")
    ksweep.run("s.py", given="float32,bfloat16", autocast="off,bfloat16")
    single, *halves = (record["peak_flops_per_s"] for record in ksweep.timed())
    assert len(set(halves)) == 1 and single not in halves


def test_a_full_report_does_not_start_pytorch_for_each_pass(ksweep):
    ksweep.run("spin", us=1, cache="warm,cold")
    for cache, control in (("warm", "none"), ("cold", "all")):
        words = ("profile", "run", "--case", f"cache={cache}", "--with", "ncu", "--dry-run")
        assert f"--replay-mode kernel --cache-control {control} " in ksweep(*words).stdout


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_the_real_sanitizer_takes_the_printed_command(ksweep, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    ksweep.run(
        "--stmt=print('caching:', os.environ.get('PYTORCH_NO_CUDA_MEMORY_CACHING'))",
        "--setup",
        "import os",
    )
    command = ksweep("profile", "run", "--with", tool, "--dry-run", "-o", "100% .txt").stdout
    result = subprocess.run(
        command, shell=True, cwd=ksweep.directory, capture_output=True, text=True
    )
    assert "COMPUTE-SANITIZER" in (ksweep.directory / "100% .txt").read_text()
    if (
        b"alive"
        not in subprocess.run(["compute-sanitizer", "echo", "alive"], capture_output=True).stdout
    ):
        pytest.skip("compute-sanitizer took the flags, but can start no program on this machine")
    assert "caching: 1" in result.stdout, result.stdout + result.stderr


def test_a_sanitizer_that_checked_nothing_is_no_pass(ksweep):
    ksweep.run("spin", us=1)
    assert "--with trace" in ksweep.refusal("profile", "run", "--with", "memcheck")
    assert "on the CPU" in ksweep("profile", "run", "--with", "memcheck", "--dry-run").stderr
    assert "cannot write no/x" in ksweep.refusal("profile", "run", "--with=memcheck", "-o", "no/x")
    ksweep.write("compute-sanitizer", "#!/bin/sh\necho 'Device not supported'\n").chmod(0o755)
    ksweep.env["PATH"] = str(ksweep.directory)
    result = ksweep("profile", "run", "--with", "memcheck", "--device", "cuda", status=2)
    assert "Device not supported" in result.stderr and "could not check" in result.stderr


def test_what_needs_a_gpu_is_refused_on_the_cpu(ksweep):
    assert "needs a GPU" in ksweep.refusal(*ksweep.arguments("spin", "--method", "graph"))
    ksweep.run("spin", us=1)
    assert "--with trace" in ksweep.refusal("profile", "run", "--with", "ncu")
    assert "did you mean 'nsys'" in ksweep.refusal("profile", "run", "--with", "nsy")


def test_a_profiler_that_is_denied_gets_the_remedy(ksweep):
    ksweep.run("spin", us=1)
    stand_in = ksweep.directory / "ncu"
    stand_in.write_text("#!/bin/sh\necho '==ERROR== ERR_NVGPUCTRPERM'\nexit 1\n")
    stand_in.chmod(0o755)
    ksweep.env["PATH"] = str(ksweep.directory)
    result = ksweep("profile", "run", "--with", "ncu", "--device", "cuda", status=2)
    assert "NVreg_RestrictProfilingToAdminUsers=0" in result.stderr


def test_doctor_reports_every_part(ksweep):
    lines = ksweep.start("doctor", "--device", "cpu").communicate()[0].splitlines()
    rows = {line.split()[0]: line for line in lines if line}
    assert {"build", "device", "driver", "timer", "NVML", "CUPTI", "ncu", "nsys"} <= set(rows)
    # A busy machine can lengthen the wait, but no sound timer reads less.
    number, unit = re.search(r"100 us reads ([\d.]+) (\w+)", rows["timer"]).groups()
    assert float(number) * {"us": 1, "ms": 1e3}[unit] >= 100
    assert Path(sys.executable).name in rows["Python"]
    assert "FAILS" in ksweep("doctor", "--device", "cuda:127", status=2).stdout


@needs_ncu
def test_the_real_ncu_takes_our_flags_and_we_read_its_output(ksweep):
    def ncu(*words):
        return subprocess.run([NCU, *words], capture_output=True, text=True, cwd=ksweep.directory)

    ksweep.run("spin", us=1)
    report = shlex.split(ksweep("profile", "run", "--with", "ncu", "--dry-run").stdout)
    counters = subprocess.check_output([BUILD / "tests/print_counters", "log"], text=True).split()
    assert "unrecognised option" in ncu("--no-such-flag", "true").stdout
    for flags in (report[1 : report.index("--export") + 2], counters[1:]):
        result = ncu(*flags, "true")
        assert "option" not in result.stdout + result.stderr

    metrics = counters[counters.index("--metrics") + 1].split(",")
    for chip in ("ga100", "gh100", "gb202"):
        bases = ",".join(metric.partition(".")[0] for metric in metrics)
        query = ("--query-metrics-mode", "suffix", "--chip", chip, "--metrics", bases)
        assert set(metrics) <= set(ncu(*query).stdout.split())

    samples = sorted(Path(NCU).resolve().parents[1].glob("**/addConstDouble.ncu-rep"))
    if not samples:
        pytest.skip("this Nsight Compute came without its sample reports")
    printing = counters[counters.index("--metrics") : counters.index("--log-file")]
    table = ncu("--import", samples[0], *printing).stdout
    parsed = subprocess.check_output([BUILD / "tests/print_counters"], input=table, text=True)
    figures = {name: float(value) for name, value in map(str.split, parsed.splitlines())}
    details = ncu("--import", samples[0], "--section", "Occupancy").stdout
    assert f" {100 * figures['ncu_occupancy']:.2f}\n" in details.partition("Achieved Occupancy")[2]
    assert {"ncu_sm_throughput", "ncu_memory_throughput"} <= set(figures)
