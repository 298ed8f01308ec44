"""How a wheel builds its C++ parts, with a project that takes no time and a stand-in for torch."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from product import ROOT, wait_until

PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(worker NONE)
add_custom_target(worker ALL COMMAND sh "$ENV{STEP}")
install(FILES "${PROJECT_BINARY_DIR}/worker" DESTINATION lib COMPONENT native)
"""


class Wheel:
    def __init__(self, folder):
        self.folder = folder
        self.packages = folder / "packages"
        shutil.copytree(ROOT / "harness/python", self.packages)
        self.source = self.packages / "ksweep/_prefix/share/ksweep/source"
        self.source.mkdir(parents=True)
        (self.source / "CMakeLists.txt").write_text(PROJECT)
        (self.source / "digest.txt").write_text("first")
        self.builds = folder / "cache/ksweep/builds"
        chosen = ("CUDACXX", "CUDA_HOME", "CUDA_PATH", "CUDAARCHS", "CUDA_VISIBLE_DEVICES", "CXX")
        self.env = {name: value for name, value in os.environ.items() if name not in chosen} | {
            "XDG_CACHE_HOME": str(folder / "cache"),
            "STEP": str(folder / "step"),
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
        }
        self.install_torch("2.9.0")
        self.plug_in("")
        self.compile_by("true")

    def program(self, path, text):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return str(path)

    def install_torch(self, version, cuda=None):
        (self.packages / "torch").mkdir(exist_ok=True)
        (self.packages / "torch/__init__.py").write_text("raise ImportError('slow')")
        (self.packages / "torch/version.py").write_text(f"__version__ = {version!r}\n{cuda = }\n")

    def install_nvcc(self, folder, release):
        return self.program(f"{folder}/bin/nvcc", f"echo 'tools, release {release}, V{release}.1'")

    def plug_in(self, capabilities):
        self.program("bin/nvidia-smi", f"echo '{capabilities}'")

    def compile_by(self, commands):
        self.program("step", f"echo >>'{self.folder}/started'; {commands} && echo whole >worker")

    def times_built(self):
        started = self.folder / "started"
        return len(started.read_text()) if started.exists() else 0

    def start(self, *words, **options):
        command = [sys.executable, self.packages / "ksweep_build.py", *words]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=self.env, **streams | options)

    def ask(self, *words):
        return json.loads(self.start(*words).communicate()[0])

    def make(self, status=0):
        process = self.start("make", "native")
        said = process.communicate(timeout=120)[1]
        assert process.returncode == status, said
        return said

    def is_whole(self):
        found = self.ask("find", "native")
        return found["built"] and Path(found["directory"], "lib/worker").read_text() == "whole\n"


@pytest.fixture
def wheel(tmp_path):
    return Wheel(tmp_path / "with a space")


def test_twenty_tasks_build_once(wheel):
    gate = wheel.folder / "gate"
    wheel.compile_by(f"until [ -e '{gate}' ]; do sleep 0.05; done")
    tasks = [wheel.start("make", "native") for _ in range(20)]
    first_words = sorted(task.stderr.readline().split()[0] for task in tasks)
    gate.touch()
    for task in tasks:
        task.communicate(timeout=120)
    assert first_words == ["Building"] + 19 * ["Waiting"]
    assert [task.returncode for task in tasks] == 20 * [0]
    assert wheel.times_built() == 1 and wheel.is_whole()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_an_interrupted_build_leaves_nothing_broken(wheel, how):
    wheel.compile_by("echo half >worker; sleep 3")
    task = wheel.start("make", "native", start_new_session=True)
    wait_until(wheel.times_built)
    os.killpg(task.pid, how)
    assert "Traceback" not in task.communicate(timeout=120)[1]
    assert not wheel.ask("find", "native")["built"]
    wheel.compile_by("true")
    wheel.make()
    assert wheel.is_whole()
    assert not list(wheel.builds.glob("*.draft"))


def test_it_is_built_for_each_torch_gpu_and_ksweep(wheel):
    wheel.install_nvcc(".", "99.0")
    changes = [
        lambda: None,
        lambda: wheel.install_torch("2.10.0", "99.0"),
        lambda: wheel.plug_in("7.5"),  # No build for a later GPU serves these.
        lambda: wheel.plug_in("7.0"),
        lambda: (wheel.source / "digest.txt").write_text("second"),
    ]
    for count, change in enumerate(changes, 1):
        change()
        assert "Building" in wheel.make() and wheel.make() == ""
        assert wheel.times_built() == count


def test_progress_is_shown(wheel):
    assert "[####################] 1/1" in wheel.make()


def test_a_failure_gives_the_first_error_and_the_log(wheel):
    wheel.compile_by("echo 'a.cpp:1:2: error: no luck'; false")
    said = wheel.make(status=1)
    (log,) = wheel.builds.glob("*.log")
    assert said.endswith(f"as {log} shows: a.cpp:1:2: error: no luck\n")
    assert not wheel.ask("find", "native")["built"]


def test_what_is_built_needs_no_tools(wheel):
    wheel.make()
    wheel.env["PATH"] = ""
    assert wheel.make() == "" and wheel.is_whole()


def test_a_cache_that_cannot_be_written(wheel):
    (wheel.folder / "cache").touch()
    assert "Set XDG_CACHE_HOME" in wheel.make(status=1)


def test_no_compiler_or_an_old_torch(wheel):
    wheel.env["PATH"] = ""
    assert "none is on PATH; install g++ 11" in wheel.make(status=1)
    wheel.env["CXX"] = "g++-99"
    assert "CXX=g++-99 is not a program" in wheel.make(status=1)
    wheel.install_torch("2.6.0+cu124")
    assert "2.7 or later, and this is 2.6.0+cu124" in wheel.make(status=1)


@pytest.mark.parametrize(
    ("cuda", "remedy"),
    [("99.2", "pip install 'cuda-toolkit[nvcc,cccl]==99.2.*'"), ("9.1", "cuda-nvcc=9.1")],
)
def test_a_gpu_needs_a_matching_nvcc(wheel, cuda, remedy):
    wheel.install_torch("2.9.0", cuda)
    wheel.install_nvcc(".", "98.4")
    wheel.plug_in("9.0")
    said = wheel.make(status=1)
    assert f"{wheel.folder}/bin/nvcc is of CUDA 98.4" in said and remedy in said
    wheel.env["CUDA_VISIBLE_DEVICES"] = "-1"
    wheel.make()
    del wheel.env["CUDA_VISIBLE_DEVICES"]
    assert not wheel.ask("find", "native")["built"], "the CPU's build must not serve the GPU"


def test_an_nvcc_that_drops_fields_is_passed_over(wheel):
    wheel.install_torch("2.9.0", "12.6")
    wheel.env["CUDA_HOME"] = str(wheel.folder / "toolkit")
    wheel.install_nvcc("toolkit", "12.0")
    later = wheel.install_nvcc(".", "12.1")
    assert wheel.ask("facts")["nvcc"] == later


def test_the_order_in_which_nvcc_is_looked_for(wheel):
    wheel.install_torch("2.9.0", "99.0")
    assert wheel.ask("facts")["nvcc"] == ""
    for folder in (".", "packages/nvidia/cu99", "toolkit"):
        nvcc = wheel.install_nvcc(folder, "99.3")
        wheel.env["CUDA_HOME"] = str(wheel.folder / "toolkit")
        assert wheel.ask("facts")["nvcc"] == nvcc
    wheel.install_nvcc("toolkit", "98.0")
    assert "nvidia/cu99" in wheel.ask("facts")["nvcc"]


@pytest.mark.parametrize(
    ("nvidia_smi", "expected"),
    [("", "80-real;90"), ("NVIDIA-SMI has failed 1.2", "80-real;90"), ("8.9\n12.0\n8.9", "89;120")],
)
def test_architectures_follow_the_gpus(wheel, nvidia_smi, expected):
    wheel.plug_in(nvidia_smi)
    assert wheel.ask("facts")["gpu_architectures"] == expected


@pytest.mark.parametrize(
    ("built_on", "gpus", "serves"),
    [
        ("", "9.0", True),
        ("", "8.9", True),
        ("", "8.0\n10.0", True),
        ("", "7.5", False),
        ("8.6", "8.0", False),
    ],
)
def test_a_build_serves_every_gpu_that_it_covers(wheel, built_on, gpus, serves):
    """As when a login node builds for the nodes that have the GPUs, but no compiler."""
    wheel.install_torch("2.9.0", "99.0")
    nvcc = wheel.install_nvcc(".", "99.3")
    wheel.plug_in(built_on)
    wheel.make()
    os.remove(nvcc)
    wheel.plug_in(gpus)
    assert wheel.is_whole() == serves
    assert wheel.times_built() == 1


def test_users_kernels_are_compiled_for_the_very_gpu(wheel):
    wheel.install_torch("2.9.0", "99.0")
    wheel.install_nvcc(".", "99.3")
    Path(wheel.ask("find", "sdk")["directory"]).mkdir(parents=True)
    for gpu, serves in (("9.0", True), ("8.9", False)):
        wheel.plug_in(gpu)
        assert wheel.ask("find", "sdk")["built"] == serves
