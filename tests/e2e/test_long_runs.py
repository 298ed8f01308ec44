"""Shards, several GPUs, and what befalls a run overnight. The worker here has no torch."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time

import product
import pytest
import torch
from product import INSTANT, wait_until


def arguments(ksweep, *flags, **axes):
    return ksweep.arguments("--stmt=n, impl", "--env", f"e={INSTANT}", *flags, **axes)


def test_two_hundred_kills_lose_nothing_and_repeat_nothing(ksweep):
    dice, kills, runs = random.Random(8), 0, 0
    while kills < 200:
        runs += 1
        ksweep.output = ksweep.directory / str(runs)
        command = arguments(ksweep, n="1..300")
        patience = 0.02
        while True:
            process = ksweep.start(*command, stdout=subprocess.DEVNULL)
            time.sleep(dice.uniform(0, patience))
            process.kill()
            stderr = process.communicate()[1]
            if process.returncode != -signal.SIGKILL:
                break
            kills, patience = kills + 1, patience * 1.1  # So that a slow machine gets through.
        assert process.returncode == 0 and "damaged" not in stderr, stderr
        assert [record["case"]["n"] for record in ksweep.journal()[1:]] == list(range(1, 301))
    wait_until(lambda: not ksweep.processes())


def test_shards_share_a_directory_and_readers_name_the_missing(ksweep):
    axes = {"n": "1..12", "impl": "a,b"}
    tasks = [ksweep.start(*arguments(ksweep, "--shard", f"{i}/4", **axes)) for i in (0, 2)]
    assert [(task.communicate(), task.returncode)[1] for task in tasks] == [0, 0]
    shown = ksweep("show", "run")
    assert "12 ok, 12 pending" in shown.stdout
    assert "shards 1, 3 of 4 have no journal" in shown.stderr
    outcomes = ksweep.column("outcome")
    assert outcomes[::2] == outcomes[1::2]

    shutil.copy(ksweep.output / "journal-0-of-4.jsonl", ksweep.output / "journal-copy.jsonl")
    assert "resuming after 12" in ksweep(*arguments(ksweep, **axes)).stderr
    shown = ksweep("show", "run")
    assert "24 cases: 24 ok\n" in shown.stdout and shown.stderr == ""
    assert len(ksweep.journal()) == 1 + 12


def test_gpus_share_one_queue_and_a_comparison_stays_on_one(ksweep):
    ksweep.device, ksweep.env["STAND_IN_GPUS"] = "cuda:all", "A,A,A"
    ksweep(*arguments(ksweep, "--compare", "impl", n="1..200", impl="a,b"))
    devices = {}
    for record in ksweep.journal()[1:]:
        devices.setdefault((record["case"]["n"], record["replicate"]), []).append(record["device"])
    assert len(devices) == 200 * 5
    assert set(map(tuple, devices.values())) == {(f"cuda:{i}",) * 2 for i in range(3)}


def test_models_of_gpu_never_mix(ksweep):
    ksweep.device, ksweep.env["STAND_IN_GPUS"] = "cuda:all", "A100,H100"
    assert "of one model" in ksweep.refusal(*arguments(ksweep, n="1..4"))
    ksweep.device = "cuda:0"
    ksweep(*arguments(ksweep, "--shard", "0/2", n="1..4"))
    ksweep.device = "cuda:1"
    assert "was A100, now H100" in ksweep.refusal(*arguments(ksweep, "--shard", "1/2", n="1..4"))


@pytest.mark.parametrize("room", [100, 20_000])
def test_a_full_disk_stops_the_run_and_it_resumes(ksweep, room):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    process = ksweep.start(*arguments(ksweep, n="1..100"), preexec_fn=limit_files)
    assert "then repeat the command" in process.communicate()[1]
    assert process.returncode == 2
    assert not list(ksweep.output.glob(".*.tmp"))
    assert "damaged" not in ksweep(*arguments(ksweep, n="1..100")).stderr
    assert len(ksweep.journal()) == 101


def test_a_vanished_directory_stops_the_run(ksweep):
    process = ksweep.start(*ksweep.arguments(product.FAULTS, mode="pass,gate,stdin"))
    ksweep.wait_at_gate()
    shutil.rmtree(ksweep.output)
    ksweep.gate.touch()
    assert "it has been deleted" in process.communicate()[1]
    assert process.returncode == 2
    ksweep.run(product.FAULTS, mode="pass,gate,stdin")


def test_a_scheduler_that_signals_the_worker_first_causes_no_crash(ksweep):
    process = ksweep.start(*ksweep.arguments(product.FAULTS, mode="gate"))
    worker = ksweep.wait_at_gate()
    os.kill(worker, signal.SIGTERM)
    wait_until(lambda: worker not in ksweep.processes())
    process.terminate()
    process.communicate()
    assert ksweep.column("outcome") == ["pending"]


def test_a_spec_as_windows_saves_it_in_a_comma_decimal_locale(ksweep):
    spec = ksweep.directory / "mes spécs" / "a b.toml"
    spec.parent.mkdir()
    spec.write_bytes(
        '\ufeffstmt = "slow"\r\nbudget = "1.5ms"\r\n[axes]\r\nslow = [0.5]\r\n'.encode()
    )
    ksweep.env |= {"LC_ALL": "de_DE.UTF-8", "LANG": "de_DE.UTF-8"}
    ksweep("run", spec, "--env", f"e={INSTANT}", "-o", "run")
    assert torch.load(ksweep.output / "results.pth")["coords"]["slow"] == [0.5]
    assert "\n0.5,e," in ksweep.export("t.csv").read_text()
    assert "with a unit" in ksweep.refusal("run", spec, "--budget", "1,5ms", "--dry-run")


def test_input_past_a_limit_is_refused_at_once(ksweep):
    files = {
        "deep.toml": "x = " + "[" * 100_000,
        "long.toml": 'scenario = "aten::abs"\nargs = "randn(' + "1+" * 100_000 + '1)"',
        "rows.csv": "m\n" + "1\n" * 100_001,
    }
    for name, text in files.items():
        (ksweep.directory / name).write_text(text)
    names = [f"a{i}" for i in range(33)]
    for words, limit in (
        (["deep.toml"], "nested"),
        (["long.toml"], "100,000 characters"),
        (["matmul", "--cases", "rows.csv"], "100,000"),
        (["matmul", "--cases", "/dev/zero"], "16.0 MiB"),
        (["--stmt", ",".join(names), *(f"--axis={name}=1" for name in names)], "limit of 32"),
    ):
        assert limit in ksweep.refusal("run", *words, "--dry-run")
