"""Whatever a case does, it is that case's outcome and the sweep goes on."""

import re

from product import FAULTS, PYTHON_FAULTS


def test_one_failure_does_not_poison_the_rest(ksweep, faults):
    modes = "pass,segfault,hang,tensor_oom,stdin"
    result = ksweep.run(faults, "--timeout", "2s", "--memory-limit", "2GiB", mode=modes, status=1)
    cases = ksweep.cases()
    assert [case["outcome"] for case in cases] == ["ok", "crash", "timeout", "oom", "ok"]
    assert "Segmentation fault" in cases[1]["evidence"]
    assert "last words" in cases[1]["evidence"]
    assert cases[2]["stage"] == "first call"
    assert "can't allocate memory" in cases[3]["evidence"]
    assert "5 cases: 2 ok, 1 oom, 1 timeout, 1 crash" in result.stdout
    assert ksweep.processes() == []


def test_running_out_of_memory_is_a_result(ksweep):
    ksweep.run(FAULTS, "--memory-limit", "2GiB", mode="abort_oom,absurd_shape,new_oom,pass")
    assert ksweep.column("outcome") == ["oom", "oom", "oom", "ok"]


def test_python_can_run_out_of_memory_or_exit_and_go_on(ksweep):
    modes = "absurd_shape,new_oom,sys_exit,pass"
    ksweep.run(PYTHON_FAULTS, "--memory-limit", "2GiB", mode=modes, status=1)
    assert ksweep.column("outcome") == ["oom", "oom", "error", "ok"]


def test_the_cpu_has_a_default_cap(ksweep, faults):
    ksweep.run(faults, mode="huge_tensor")
    assert ksweep.column("outcome") == ["oom"]
    with open("/proc/meminfo") as meminfo:
        total = int(meminfo.readline().split()[1]) * 1024
    assert 0 < int(ksweep.journal()[0]["provenance"]["memory_limit_bytes"]) < total


def test_a_worker_that_leaves_or_babbles_is_a_crash(ksweep, faults):
    ksweep.run(faults, mode="exit,sigkill,garbage,half_message,wrong_reply,pass", status=1)
    assert ksweep.column("outcome") == ["crash"] * 5 + ["ok"]


def test_noisy_cases_pass_and_leave_nothing_behind(ksweep, faults):
    result = ksweep.run(faults, mode="flood,stdin,fork,daemon,pass")
    assert ksweep.column("outcome") == ["ok"] * 5
    assert len(result.stdout + result.stderr) < 5000


def test_exceptions_and_wrong_answers_have_no_time(ksweep, faults):
    result = ksweep.run(faults, mode="throw,wrong", status=1)
    thrown, wrong = ksweep.cases()
    assert (thrown["outcome"], wrong["outcome"]) == ("error", "wrong")
    assert "second line" in thrown["evidence"]
    assert "times the tolerance" in wrong["evidence"]
    assert thrown["time_ms"] is None
    assert wrong["time_ms"] is None
    assert "\x1b" not in result.stdout + result.stderr


def test_a_slow_reference_leaves_the_case_unchecked(ksweep, faults):
    result = ksweep.run(faults, "--timeout", "2s", mode="slow_reference,pass")
    assert ksweep.column("outcome") == ["ok", "ok"]
    assert ksweep.column("checked") == [False, True]
    assert "1 unchecked" in result.stdout


def test_workers_persist(ksweep, faults):
    ksweep.run(faults, figure="pid", n="1..3")
    assert len(set(ksweep.column("error"))) == 1


def test_isolate_gives_each_case_a_process(ksweep):
    ksweep.run(FAULTS, "--isolate", figure="pid", n="1..3")
    assert len(set(ksweep.column("error"))) == 3


def test_prune_marks_what_it_infers(ksweep, faults):
    sizes = f"4,{2**30},{2**31},{2**32}"
    result = ksweep.run(faults, "--prune", "--memory-limit", "2GiB", n=sizes)
    assert ksweep.column("outcome") == ["ok", "oom", "oom", "oom"]
    assert ksweep.column("inferred") == [False, False, True, True]
    assert f"inferred from n={2**30}" in result.stdout


def test_a_tall_frame_fits_in_100_mib_beside_pytorch(ksweep):
    refusal = ksweep.refusal(*ksweep.arguments("householder", "--memory-limit", "1MiB"))
    pytorch = float(re.search(r"at least ([\d.]+) MiB", refusal)[1]) - 32
    limit = f"{pytorch + 100}MiB"
    ksweep.run("householder", "--memory-limit", limit, pass_="fwd_bwd", b=1, d=32768, r=16)
    (case,) = ksweep.cases()
    assert case["outcome"] == "ok"
    assert case["checked"]


def test_replay_is_the_case_itself_and_changes_nothing(ksweep, faults):
    ksweep.run(faults, mode="pass,wrong,segfault", status=1)
    before = ksweep.journal()
    assert "\nok " in ksweep("replay", "run", "--case", "mode=pass").stdout
    assert "tolerance" in ksweep("replay", "run", "--case", "mode=wrong", status=1).stdout
    ksweep("replay", "run", "--case", "mode=segfault", status=-11)
    assert "must say which mode" in ksweep.refusal("replay", "run")
    assert ksweep.journal() == before
