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


def directives(ksweep, *words):
    script = ksweep("submit", *words, "-o", "run", "--shards", "1", "--dry-run").stdout
    return re.findall(r"^#SBATCH (.*)", script, re.MULTILINE)


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--gres=gpu:1 --time=8:00:00", ["--gres=gpu:1", "--time=8:00:00"]),
        ("-p gpu  --comment=a - b -t 5", ["-p gpu", '--comment="a - b"', "-t 5"]),
        ("--comment='a --b' --hold", ['--comment="a --b"', "--hold"]),
    ],
)
def test_one_flag_may_hold_several_options(ksweep, flag, expected):
    assert directives(ksweep, "spin", f"--sbatch={flag}")[-len(expected) :] == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ["--cpus-per-task=3"]),
        ("--device cuda:0,1", ["--cpus-per-task=5"]),
        ("--device cuda:all --sbatch=--gres=gpu:h100:4", ["--cpus-per-task=9"]),
        ("--jobs 3 -a threads=1,4", ["--cpus-per-task=13", "--threads-per-core=1"]),
        ("--jobs 3 --sbatch=--hint=multithread", ["--cpus-per-task=4"]),
        ("--jobs 3 --sbatch=--cpus-per-gpu=2", ["--cpus-per-gpu=2"]),
        ("--sbatch=-c8", []),
    ],
)
def test_tasks_ask_for_the_cpus_that_they_use(ksweep, flags, expected):
    found = directives(ksweep, "spin", *flags.split())
    assert [line for line in found if line.startswith(("--cpus", "--threads"))] == expected


def test_a_file_that_needs_a_gpu_to_load_is_left_to_the_tasks(ksweep):
    file = ksweep.directory / "k.py"
    words = ["submit", file, "-a", "threads=4", "-o", "run", "--shards", "2", "--dry-run"]
    assert "no file" in ksweep.refusal(*words)
    for text, error in (("def f(:", "SyntaxError"), ("import no_such", "ModuleNotFoundError")):
        file.write_text(text)
        assert error in ksweep(*words, status=2).stderr

    file.write_text("import torch\nX = torch.ones(1, device='cuda')\ndef f(): pass")
    ksweep.env["CUDA_VISIBLE_DEVICES"] = ""
    result = ksweep(*words)
    assert "left to the tasks" in result.stderr and "--cpus-per-task=6" in result.stdout
    assert "--budget" in ksweep.refusal(*words, "--budget", "soon")
    assert "cannot load" in ksweep(*words, "--device", "cpu", status=2).stderr


@pytest.fixture
def slurm(ksweep):
    """Gives a function that runs a command inside the cluster's own network."""
    del ksweep.env["WARM_PYTHONS"]  # Slurm must have a task's processes as its descendants.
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

    earlier = results.read_bytes()
    slurm(*submit, "--again")
    wait_until(lambda: not slurm("squeue", "--noheader"))
    assert [path.read_bytes() for path in ksweep.output.glob("versions/*/results.pth")] == [earlier]
    assert torch.load(results)["meta"]["complete"] and results.read_bytes() != earlier


@pytest.mark.parametrize(
    ("name", "log"),
    [("100%j 'a\"", "shard-0.log"), ("two\n%lines", "shard-0.log"), (AWKWARD, "slurm.log")],
    ids=["percent", "newline", "backslash"],
)
def test_a_task_fits_a_small_node_and_slurms_own_lines_are_kept(ksweep, slurm, name, log):
    ksweep.output = ksweep.directory / name
    words = ksweep.arguments(FAULTS, mode="gate", threads=8)[1:]
    array = re.search(r"Job (\d+) runs", slurm(KSWEEP, "submit", *words, "--shards", "1"))[1]
    assert "--cpus-per-task=2\n" in (ksweep.output / "shards.sbatch").read_text()
    ksweep.wait_at_gate()
    slurm("scancel", array)
    wait_until(lambda: not slurm("squeue", "--noheader"))
    assert "CANCELLED" in (ksweep.output / log).read_text()
    assert "1 case" in (ksweep.output / "shard-0.log").read_text()
