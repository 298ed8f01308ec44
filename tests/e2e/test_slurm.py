"""`ksweep submit`, by its script and on a real Slurm."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from product import FAULTS, INSTANT, KSWEEP, ROOT, wait_until

AWKWARD = 'it\'s "100%j" $HOME `é` \\ #1'


def test_the_script_survives_any_path_and_statement(ksweep):
    statement = f"[n, {AWKWARD!r}]\n-n"
    flags = ["--stmt", statement, "--env", f"e={INSTANT}", "-a", "n=1..4", "--isolate"]
    flags += ["-o", AWKWARD, "--shards", "2", "--sbatch=--gres=gpu:1", "--sbatch", "--comment=a b"]
    script = ksweep("submit", *flags, "--dry-run").stdout
    assert '#SBATCH --array=0-1\n#SBATCH --gres=gpu:1\n#SBATCH --comment="a b"\n' in script
    ksweep.output = ksweep.directory / AWKWARD
    assert not ksweep.output.exists()
    ksweep.output.mkdir()
    for task in "01":
        env = ksweep.env | {"SLURM_ARRAY_TASK_ID": task}
        subprocess.run(["sh", "-c", script], env=env, cwd="/", check=True)
    saved = torch.load(ksweep.output / "results.pth")
    assert saved["coords"]["stmt"] == [statement]
    assert saved["meta"]["complete"] and saved["meta"]["settings"]["isolate"]
    assert "--seed was 0" in ksweep.refusal("submit", *flags, "--seed", "1")
    assert "one option" in ksweep.refusal("submit", *flags, "--sbatch=-x\nreboot")


@pytest.fixture
def slurm(ksweep):
    """Gives a function that runs a command inside the cluster's own network."""
    isolated = ["unshare", "--net", "--uts"]
    tools = all(map(shutil.which, ("slurmctld", "slurmd", "munged", "sbatch", "ip", "nsenter")))
    if not tools or os.geteuid() != 0 or subprocess.run([*isolated, "true"]).returncode != 0:
        pytest.skip("needs root, network namespaces, and Slurm's and munge's daemons")
    with tempfile.TemporaryDirectory() as state:  # A socket's path must be short.
        waiting = [sys.executable, "-c", "print(flush=True); input()"]
        command = [
            "timeout",
            "600",
            *isolated,
            ROOT / "tests/support/one_node_slurm",
            state,
            *waiting,
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cluster:
            assert cluster.stdout.readline(), Path(state, "slurmctld.log").read_text()
            inside = [
                "nsenter",
                "--net",
                "--uts",
                "--target",
                Path(state, "munged.pid").read_text().strip(),
            ]
            options = {
                "env": ksweep.env | {"SLURM_CONF": f"{state}/slurm.conf"},
                "cwd": ksweep.directory,
            }

            def call(*words):
                return subprocess.check_output([*inside, *words], text=True, **options)

            yield call
            call("scancel", "--partition", "all")
            wait_until(lambda: not call("squeue", "--noheader"))
            cluster.communicate(b"\n")


def test_a_cancelled_task_resumes_when_it_is_submitted_again(ksweep, slurm):

    ksweep.output = ksweep.directory / AWKWARD
    words = ksweep.arguments(FAULTS, mode="pass,stdin,fork,gate")[1:]
    submit = [KSWEEP, "submit", *words, "--shards", "2", f"--sbatch=--comment={AWKWARD}"]
    array = re.search(r"Job (\d+) runs", slurm(*submit))[1]
    ksweep.wait_at_gate()
    assert f"Comment={AWKWARD}" in slurm("scontrol", "show", "job", f"{array}_0")
    slurm("scancel", f"{array}_0")  # It has the last case.
    wait_until(lambda: not slurm("squeue", "--noheader"))
    results = ksweep.output / "results.pth"
    assert torch.load(results)["tensors"]["outcome"].flatten().tolist() == [0, 0, 0, 7]
    assert (ksweep.output / "export.log").read_text().startswith("warning: the run is unfinished")

    ksweep.gate.touch()
    slurm(*submit, "--sbatch=--array=0")
    wait_until(lambda: not slurm("squeue", "--noheader"))
    assert torch.load(results)["meta"]["complete"]
    assert "resuming after 1" in (ksweep.output / "shard-0.log").read_text()
    journals = ksweep.output.glob("journal-*.jsonl")
    assert [len(journal.read_text().splitlines()) for journal in journals] == [3, 3]
