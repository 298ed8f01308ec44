"""Completion in real shells, and the manual's recipes for GitHub Actions and git bisect."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from product import KSWEEP, ROOT

START = {"bash": ["--norc", "-i"], "zsh": ["-f", "-i"]}
RECIPES = (ROOT / "docs/guides/gating.md").read_text()
JOB = re.search(r"(?s)```yaml\n(.*?)```", RECIPES)[1]
WRAPPER = "import inner\ndef other(): pass\ndef softmax(x, dim): return inner.work(x, dim)\n"


def on_path(ksweep):
    cache = str(ksweep.directory / "cache")
    return ksweep.env | {"PATH": f"{KSWEEP.parent}:{os.environ['PATH']}", "XDG_CACHE_HOME": cache}


@pytest.mark.parametrize("shell", START)
def test_tab_completes_commands_flags_names_and_files(ksweep, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    ksweep.write("my kernel.py", "open('ran', 'w')")
    completed = {
        "ksweep compa": "ksweep compare",
        "ksweep compare x --fail-s": "ksweep compare x --fail-slower",
        "ksweep tune x --search": "ksweep tune x --search-time",
        "ksweep run householder-d": "ksweep run householder-demo",
        "ksweep run my": "ksweep run my kernel.py",
        "ksweep show householder-d": "ksweep show householder-d",
        "ksweep run x --fail-s": "ksweep run x --fail-s",
    }
    keys = "autoload compinit; compinit -u -D; bindkey -e\n" if shell == "zsh" else ""
    keys += f'eval "$(ksweep completion {shell})"\n'
    # Ctrl-A goes to the start of the line.
    keys += "".join(f"{typed}\t >>lines\x01echo \n" for typed in completed) + "exit\n"
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    env = on_path(ksweep) | {"HISTFILE": os.devnull, "TERM": "xterm"}
    command = ["timeout", "--foreground", "-s", "KILL", "60", shell, *START[shell]]
    with subprocess.Popen(command, cwd=ksweep.directory, env=env, **streams) as process:
        os.write(ours, keys.encode())
        while process.poll() is None:
            if select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (ksweep.directory / "lines").read_text().splitlines() == list(completed.values())
    assert not (ksweep.directory / "ran").exists()


def test_an_unknown_shell_is_refused(ksweep):
    assert "Choose from bash, zsh" in ksweep.refusal("completion", "fish")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_job():
    result = subprocess.run(["actionlint", "-"], input=JOB, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout


def commit_kernel(ksweep, body):
    ksweep.write("kernels/softmax.py", WRAPPER)
    ksweep.write("kernels/inner.py", f"import time\ndef work(x, dim): return {body}\n")
    return ksweep.commit()


@pytest.mark.parametrize(
    ("base_s", "change", "status"),
    [(0.02, "x.softmax(dim)", 0), (0, "time.sleep(0.02) or x.softmax(dim)", 3), (0, "x * 0", 3)],
    ids=["faster", "slower", "wrong"],
)
def test_the_job_gates_a_pull_request(ksweep, base_s, change, status):
    def shell(script):
        temporary = {"RUNNER_TEMP": str(ksweep.directory), "GITHUB_STEP_SUMMARY": "summary"}
        command = ["bash", "-e", "-c", script]
        return subprocess.run(command, cwd=ksweep.directory, env=on_path(ksweep) | temporary)

    for body in (f"time.sleep({base_s}) or x.softmax(dim)", change):
        commit_kernel(ksweep, body)
    quick = "-a n=16 --device cpu --budget 1ms --max-replicates 5"
    race, gate, summary = re.findall(r"run: \|\n((?: {10}.*\n)+)", JOB)
    assert shell(re.sub(r"-a n=\S+", quick, race)).returncode == 0
    assert shell(gate).returncode == status
    assert shell(summary).returncode == 0
    assert "|" in (ksweep.directory / "summary").read_text()


def test_git_bisect_finds_the_commit_behind_a_regression(ksweep):
    fast, slow = "x.softmax(dim)", "time.sleep(0.02) or x.softmax(dim)"
    commit_kernel(ksweep, fast)
    ksweep.git("tag", "v1.0")
    bodies = ["x * 0", f"{fast}  # Mended.", slow, f"{slow}  # Still."]
    commits = [commit_kernel(ksweep, body) for body in bodies]
    script, commands = re.findall(r"(?s)```sh\n(.*?)```", RECIPES)
    quick = "-a n=16 --device cpu --budget 20ms --replicates 3 --max-replicates 3"
    ksweep.write("slower.sh", re.sub(r"-a n=\S+", quick, script))
    shell = {"cwd": ksweep.directory, "env": on_path(ksweep), "text": True}
    found = subprocess.check_output(["bash", "-e", "-c", commands], **shell)
    assert f"{commits[2]} is the first bad commit" in found

    ksweep.git("checkout", "-q", commits[0])
    assert subprocess.run(["sh", "slower.sh", "v1.0"], **shell).returncode == 125
