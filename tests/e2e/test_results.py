"""What a run leaves behind, read as users read it."""

import csv
import errno
import json
import math
import os
import pty
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from product import FAULTS, Product

AXES = {"d": "2,8", "r": "1,4", "b": "1,4", "impl": "aten,ksweep,matrix_exp,wy"}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    product = Product(tmp_path_factory.mktemp("a run é"))
    product.run("householder", "--samples", "4", **AXES, dtype="float32,float64", pass_="fwd_bwd")
    return product


def test_plain_torch_load_reads_the_results(sweep):
    path = sweep.output / "results.pth"
    assert zipfile.ZipFile(path).testzip() is None
    saved = torch.load(path, mmap=True)
    assert list(saved) == ["format", "dims", "coords", "tensors", "outcomes", "draws", "meta"]
    assert saved["dims"] == ["d", "r", "b", "impl", "dtype", "pass", "threads"]
    assert saved["coords"]["d"] == [2, 8]
    assert saved["meta"]["provenance"]["torch"] == torch.__version__
    model = saved["meta"]["provenance"]["device_name"].removeprefix("CPU ")
    assert f": {model}\n" in Path("/proc/cpuinfo").read_text()
    assert saved["meta"]["settings"]["timeout_ns"] == 60 * 10**9
    tensors = saved["tensors"]
    assert {tensor.shape for tensor in tensors.values()} == {(2, 2, 2, 4, 2, 1, 1)}
    assert (tensors["time_ms"].dtype, tensors["outcome"].dtype) == (torch.float64, torch.int8)
    ok = tensors["outcome"] == saved["outcomes"].index("ok")
    assert (tensors["outcome"][0, 1] == saved["outcomes"].index("skipped")).all()
    assert ok.sum() == 48
    assert torch.equal(tensors["time_ms"].isnan(), ~ok)
    assert torch.equal(tensors["checked"], ok)
    assert tensors["error"][..., 1, :, :].nan_to_num().max() < 1e-13
    assert 1e-8 < tensors["error"][..., 0, :, :].nan_to_num().max() < 1e-4


def test_every_format_holds_the_statistics_of_the_raw_samples(sweep):
    saved = torch.load(sweep.export("again.pth"))
    with sweep.export("table.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:11] == [*saved["dims"], "outcome", "time_ms", "error", "samples"]
    for case, row in zip(sweep.cases(), rows, strict=True):
        index = tuple(saved["coords"][dim].index(case["case"][dim]) for dim in saved["dims"])
        assert row["outcome"] == case["outcome"]
        assert all(row[dim] == str(value) for dim, value in case["case"].items())
        if case["outcome"] == "skipped":
            assert (row["time_ms"], case["time_ms"]) == ("", None)
            continue
        assert len(case["samples_ms"]) == case["samples"] == 4
        assert case["method"] == "steady_clock"
        assert float(row["time_ms"]) == case["time_ms"] == saved["tensors"]["time_ms"][index]
        low, median, high = np.percentile(case["samples_ms"], [25, 50, 75])
        assert case["time_ms"] == pytest.approx(median)
        assert case["spread_ms"] == pytest.approx(high - low)


def test_markdown_is_the_table(sweep):
    rows = [line for line in sweep.export("t.md").read_text().splitlines() if line[:1] == "|"]
    text = [line.split() for line in sweep("show", "run").stdout.splitlines()]
    assert len(rows) == 2 + 48
    assert all(row.replace("|", " ").split() in text for row in rows[2:])


def test_journal_lines_carry_a_standard_crc(sweep):
    for line in (sweep.output / "journal.jsonl").read_bytes().splitlines():
        payload = line[line.index(b'"record":') + 9 : -1]
        assert int(json.loads(line)["crc32"], 16) == zlib.crc32(payload)


def test_a_newer_format_is_refused_by_name(ksweep):
    payload = '{"format":99}'
    ksweep.output.mkdir()
    line = f'{{"crc32":"{zlib.crc32(payload.encode()):08x}","record":{payload}}}\n'
    (ksweep.output / "journal.jsonl").write_text(line)
    assert "has format 99" in ksweep.refusal("show", "run")


def test_the_torch_householder_layout(sweep):
    layout = torch.load(sweep.export("layout.pth", "--layout", "torch-householder"))
    assert layout["header"] == (3, 4, 3)
    assert [(t.dtype, t.shape) for t in layout["tensors"]] == [(torch.float32, (3, 4, 3))] * 8
    series = [("matrix_exp", "32"), ("ksweep", "32"), ("ksweep", "64"), ("aten", "32")]
    expected = torch.full((8, 3, 4, 3), math.nan)
    for case in sweep.cases():
        point = case["case"]
        if case["outcome"] == "ok" and (key := (point["impl"], point["dtype"][-2:])) in series:
            cell = tuple(int(math.log2(point[axis])) for axis in "bdr")
            expected[2 * series.index(key)][cell] = case["time_ms"]
            expected[2 * series.index(key) + 1][cell] = case["error"]
    actual = torch.stack(layout["tensors"])
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_the_layout_marks_oom_and_timeouts_with_infinities(ksweep):
    flags = ("--timeout", "2s", "--memory-limit", "2GiB")
    ksweep.run("householder", *flags, impl="aten", pass_="fwd_bwd", b=1, d=f"4096,{2**20}", r=4096)
    times, errors = torch.load(ksweep.export("l.pth", "--layout", "torch-householder"))["tensors"][
        6:
    ]
    assert (times[0, 12, 12], times[0, 20, 12]) == (math.inf, -math.inf)
    assert errors.isnan().all()


def test_the_layout_refuses_what_it_cannot_hold(ksweep):
    ksweep.run("householder", b=1, d=3, r=1)
    arguments = ("export", "run", "-o", "l.pth", "--layout", "torch-householder")
    assert "powers of two, but this run has d=3" in ksweep.refusal(*arguments)
    assert "cannot write" in ksweep.refusal("export", "run", "-o", "absent/t.csv")


def test_labels_keep_their_types_and_stay_text(ksweep):
    ksweep.run(FAULTS, label='=1+1,é"x,2.0,true,-1099511627776')
    script = "import sys, torch; print(ascii(torch.load(sys.argv[1])['coords']['label']))"
    printed = subprocess.check_output([sys.executable, "-I", "-c", script, ksweep.export("r.pth")])
    assert printed.decode().strip() == ascii(["=1+1", 'é"x', 2.0, True, -(2**40)])
    with ksweep.export("t.csv").open(newline="", encoding="utf-8") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert labels == ["'=1+1", 'é"x', "2.0", "true", "-1099511627776"]


def test_a_metric_keeps_a_name_that_one_of_our_columns_has(ksweep):
    source = "import ksweep\ndef f(): return ksweep.Workload(int, metrics={'samples_ms': 7})"
    (ksweep.directory / "mine.py").write_text(source)
    ksweep.run("mine.py", "--samples", "3")
    (case,) = ksweep.cases()
    assert (case["samples_ms"], len(case["ksweep:samples_ms"])) == (7, 3)


def test_inputs_follow_the_seed_and_the_shape_alone(ksweep):
    ksweep.run(FAULTS, n="5,6", mode="pass,stdin", dtype="float32,float64")
    sums = ksweep.column("error")
    assert len(set(sums[:4])) == len(set(sums[4:])) == 1
    assert sums[0] != sums[4]
    for seed, same in (("0", True), ("1", False)):
        ksweep.output = ksweep.directory / seed
        ksweep.run(FAULTS, "--seed", seed, n=6)
        assert (ksweep.column("error") == [sums[4]]) == same


def test_peak_memory_is_the_inputs_and_the_output(ksweep):
    ksweep.run("matmul", m="8,512", k=16, n=32)
    assert ksweep.column("peak_bytes") == [4 * (m * 16 + 16 * 32 + m * 32) for m in (8, 512)]


def test_threads_do_not_leak_into_the_next_case(ksweep, faults):
    ksweep.run(faults, figure="threads", n="1,2", threads="2,1")
    assert ksweep.column("error") == [2, 1, 2, 1]


def test_library_switches_are_axes(ksweep, faults):
    stderr = ksweep.run(faults, figure="mkldnn", n="1,2", mkldnn="off,on", tf32="true").stderr
    assert ksweep.column("error") == [0, 1, 0, 1]
    assert "tf32 has no effect" in stderr


def on_a_terminal(ksweep, arguments, status):
    """All that is printed. A terminal passes it on in parts, even after its writer has gone."""
    ours, theirs = pty.openpty()
    process = ksweep.start(*arguments, stdout=theirs, stderr=theirs)
    os.close(theirs)
    printed = b""
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):  # A terminal's end of file.
        while part := os.read(ours, 4096):
            printed += part
    os.close(ours)
    assert process.wait() == status, printed
    return printed.decode()


def test_a_terminal_gets_a_bar_and_colour(ksweep):
    ksweep.env |= {"TERM": "xterm", "NO_COLOR": ""}
    text = on_a_terminal(ksweep, ksweep.arguments(FAULTS, mode="pass,throw"), status=1)
    assert "[##########..........] 1/2  ETA" in text
    assert "\x1b[31mthrow" in text
    ksweep.env["NO_COLOR"] = "1"
    text = on_a_terminal(ksweep, ["show", "run"], status=0)
    assert "throw" in text and "\x1b" not in text


def test_a_closed_pipe_ends_show_quietly(sweep):
    reader, writer = os.pipe()
    os.close(reader)
    process = sweep.start("show", "run", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 0)
