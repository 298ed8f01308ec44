"""Memory, illegal accesses, and GPUs that are lost or will not be shared."""

import sys


def test_the_memory_limit_caps_the_device(ksweep, faults):
    ksweep.run(faults, "--memory-limit", "1GiB", n=f"1024,{2**29}", mode="pass,stdin")
    assert ksweep.column("outcome") == ["ok", "ok", "oom", "oom"]
    assert ksweep.column("peak_bytes")[0] == 2 * 4 * 1024


def test_no_fault_of_the_device_reaches_the_next_case(ksweep, faults):
    ksweep.run(faults, mode="device_oom,pass,illegal_access,stdin", status=1)
    assert ksweep.column("outcome") == ["oom", "ok", "error", "ok"]
    assert "illegal" in ksweep.column("evidence")[2].lower()


def test_failures_that_hide_their_cause_get_the_right_outcome(ksweep, gpu_work):
    ksweep.run(gpu_work, mode="no_workspace,no_engine,refused_launch,current", status=1)
    assert ksweep.column("outcome") == ["oom", "error", "error", "ok"]


def test_neither_a_capture_nor_a_flush_takes_from_the_limit(ksweep, gpu_work):
    flags = ("--memory-limit", "300MiB", "--method", "graph")
    table = ksweep.run(gpu_work, *flags, mode="192_mib", cache="cold,warm").stdout
    assert ksweep.column("method") == ["cuda_graph_cold", "cuda_graph"], table
    assert ksweep.column("peak_bytes") == [192 * 2**20 + 1024] * 2
    assert "warm and cold caches" in table


def test_the_peak_leaves_out_a_reset(ksweep, gpu_work):
    ksweep.run(gpu_work, mode="large_reset")
    assert ksweep.column("peak_bytes") == [1024]


def test_the_peak_of_work_in_place_has_each_input_once(ksweep, worker):
    ksweep.run("aten::add_", "--args", "randn(1024), randn(1024)", *worker)
    assert ksweep.column("peak_bytes") == [2 * 4096]


def test_peak_memory_does_not_depend_on_the_cases_before(ksweep, worker):
    arguments = "randn(16), randn(16, 16), randn(16, n - n + 16)"
    ksweep.run("aten::addmm", "--args", arguments, *worker, n="1,2")
    assert ksweep.column("peak_bytes") == [512 + 3 * 1024] * 2


def test_a_gpu_for_one_process_is_traced_and_compared(ksweep, simulate):
    simulate(exclusive=1)
    ksweep.run("spin", "--trace", "--compare", "us", "--replicates", "1", us="50,100")
    assert ksweep.column("trace_launches") == [1, 1]
    assert all("not interleaved" in doubts for doubts in ksweep.column("doubts"))
    assert ksweep.column("other_processes") == [0, 0]


def test_environments_take_turns_where_one_context_fills_the_gpu(ksweep, simulate):
    simulate(room_for_contexts=1)
    environments = [f"--env={name}={sys.executable}" for name in "ab"]
    ksweep.run("aten::neg", "--args", "randn(9)", *environments, "--replicates", "1")
    assert ksweep.column("outcome") == ["ok", "ok"]


def test_a_lost_gpu_is_retired_and_no_case_is_blamed(ksweep, simulate):
    simulate(gpus=2, lost=ksweep.directory / "lost-")
    setup = "x = torch.ones(9, device=device)\nif device.index == 1: open('lost-1', 'w')"
    ksweep.device = "cuda:0,1"
    result = ksweep.run("--stmt=x + n", "--setup", setup, n="1..6")
    assert "cuda:1 is no longer used" in result.stderr
    assert (ksweep.column("outcome"), ksweep.column("ran_on")) == (["ok"] * 6, ["cuda:0"] * 6)

    (ksweep.directory / "lost-1").unlink()
    ksweep.device, setup = "cuda:1", setup.replace("device.index == 1", "n == 3")
    result = ksweep.anew().run("--stmt=x + n", "--setup", setup, n="1..4", status=2)
    assert "busy or unavailable" in result.stderr
    assert ksweep.column("outcome") == ["ok", "ok", "pending", "pending"]


def test_an_environment_that_starts_cuda_by_itself_still_has_workers(ksweep):
    code = "import sys\nif 'ksweep_worker' in sys.argv[0]: import torch; torch.cuda.init()"
    ksweep.env["PYTHONPATH"] = str(ksweep.write("site/sitecustomize.py", code).parent)
    ksweep.run("--stmt=x + 1", "--setup", "x = torch.ones(8, device=device)")
    assert ksweep.column("outcome") == ["ok"]
