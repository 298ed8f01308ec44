"""Installs, used from elsewhere once their source is gone. ccache keeps the builds short."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import product
import pytest
import torch
from product import BUILD, ROOT

SCENARIO = """
#include <ksweep/scenario.h>
KSWEEP_SCENARIOS(ksweep::Scenario{.name = "s", .prepare = [](auto&, auto&) {
  return ksweep::Workload{.run = [] {}}; }})
"""
PACKAGE_USER = """
cmake_minimum_required(VERSION 3.24)
project(own CXX)
find_package(ksweep REQUIRED)
ksweep_add_scenario(s s.cpp)
"""
MM = "randn(n, n), randn(n, n)"
USE = """
import ksweep, torch
assert ksweep.run("matmul", "script", {"m": 2}, budget="1ms").checked.all()
assert ksweep.householder_product(torch.ones(2, 1), torch.ones(1)).tolist() == [[0], [-1]]
print(ksweep.__file__)
"""


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def environment_with_torch(prefix):
    """It borrows torch and the build's tools, and returns its own site-packages."""
    call(sys.executable, "-m", "venv", "--without-pip", prefix)
    packages = prefix / os.path.relpath(sysconfig.get_path("purelib"), sys.prefix)
    borrowed = [sysconfig.get_path("purelib"), os.path.dirname(torch.__path__[0])]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    return packages


def use(ksweep, monkeypatch, program):
    monkeypatch.setattr(product, "KSWEEP", program)
    assert re.fullmatch(r"ksweep \d+\.\d+\.\d+\n", ksweep("--version").stdout)
    ksweep.output = ksweep.directory / f"run-{program.parents[1].name}"
    ksweep.run("householder-demo", b=1, d=4, r=2)
    assert all(ksweep.column("checked"))
    ksweep.output = ksweep.directory / f"statement-{program.parents[1].name}"
    ksweep.run("--stmt=1")


def test_cmake_install(ksweep, monkeypatch):
    call("cmake", "--install", BUILD, "--prefix", ksweep.directory / "first")
    prefix = (ksweep.directory / "first").rename(ksweep.directory / "moved")
    use(ksweep, monkeypatch, prefix / "bin/ksweep")
    assert (prefix / "lib/cmake/ksweep/ksweepConfig.cmake").exists()
    (prefix / "lib/ksweep/torch.txt").write_text(f"2.0.0\n{torch.__path__[0]}\n")
    assert "Rebuild it with `make`" in ksweep.refusal("run", "spin", "-o", "spin")


def commit_source(source):
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "Source")):
        call("git", *words, cwd=source)


def build_wheel(source, folder, env):
    """As a user would, with no PyTorch in sight."""
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "wheel", "--no-deps", "-w", folder, source, env=env)
    (wheel,) = folder.glob("*.whl")
    assert re.fullmatch(r"ksweep-[\d.]+-py3-none-linux_\w+\.whl", wheel.name)
    verdict = " ".join(call(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'is consistent with the following platform tag: "manylinux_' in verdict
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        needs = re.findall(r"^Requires-Dist: ([\w-]+)", archive.read(metadata).decode(), re.M)
        timer = archive.read("ksweep/_prefix/lib/ksweep/ksweep_timer.so")
    assert b"NVTX_INJECTION64_PATH" in timer
    assert "numpy" in needs and "torch" not in needs
    return wheel


def use_without_a_compiler(ksweep, prefix):
    path, ksweep.env["PATH"] = ksweep.env["PATH"], str(prefix / "bin")
    ksweep.output = ksweep.directory / "operator"
    assert "called from Python" in ksweep.run("aten::mm", "--args", MM, n=8).stdout
    assert ksweep.column("checked") == [True]
    ksweep.anew().run("matmul", "--fuzz", "2")
    assert all(ksweep.column("checked"))
    ksweep("plot", "operator", "-o", "plot.png")
    assert "householder" in ksweep("list").stdout
    assert "none is on PATH; install g++" in ksweep.refusal("run", "spin", "-o", "spin")
    assert re.search(r"build +absent", ksweep("doctor").stdout)
    ksweep.env["PATH"] = path


def use_with_a_compiler(ksweep, prefix):
    sweep = ("householder-demo", "--budget=1ms", "-a", "b=1", "-a", "d=4", "-a", "r=2")
    runs = [ksweep.start("run", *sweep, "--device=cpu", "-o", name) for name in ("one", "other")]
    said = "".join(run.communicate(timeout=1200)[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], said
    assert said.count("Building C++ scenarios") == 1

    ksweep.output = ksweep.directory / "operator"
    assert "called from Python" in ksweep.run("aten::mm", "--args", MM, n="8,9").stdout
    assert len(ksweep.timed()) == 2
    ksweep.output = ksweep.directory / "new"
    assert "from Python" not in ksweep.run("aten::mm", "--args", MM, n=8).stdout

    module = call(prefix / "bin/python", "-c", USE, cwd=ksweep.directory, env=ksweep.env)
    assert Path(module.strip()).is_relative_to(prefix)
    ksweep.write("s.cpp", SCENARIO)
    ksweep("run", "s.cpp", "--budget", "1ms", "-o", "compiled")

    ksweep.write("CMakeLists.txt", PACKAGE_USER)
    package = next(prefix.glob("lib/*/site-packages/ksweep/_prefix"))
    call(
        "cmake", "-B", "own", f"-DCMAKE_PREFIX_PATH={package}", cwd=ksweep.directory, env=ksweep.env
    )
    call("cmake", "--build", "own", cwd=ksweep.directory)
    ksweep("run", "own/s.so", "--budget", "1ms", "-o", "linked")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_pip_from_a_wheel_and_from_git(ksweep, monkeypatch):
    source = ksweep.directory / "source"
    commit_source(source)
    # The same flags as the build's, or the cache would miss.
    cache = (BUILD / "CMakeCache.txt").read_text()
    same = re.findall(r"^((?:CMAKE_COMPILE_WARNING_AS_ERROR|CMAKE_CXX_COMPILER):.*)", cache, re.M)
    env = os.environ | {"CMAKE_ARGS": " ".join(f"-D{entry}" for entry in same)}
    git, wheel = ksweep.directory / "from git", ksweep.directory / "wheel"
    environment_with_torch(git)
    packages = environment_with_torch(wheel)
    install = ("-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-index")
    call(wheel / "bin/python", *install, build_wheel(source, ksweep.directory / "bare", env))
    call(git / "bin/python", *install, f"git+{source.as_uri()}", env=env)
    shutil.rmtree(source)

    ksweep.env["XDG_CACHE_HOME"] = str(ksweep.directory / "cache")
    monkeypatch.setattr(product, "KSWEEP", wheel / "bin/ksweep")
    use_without_a_compiler(ksweep, wheel)
    use_with_a_compiler(ksweep, wheel)

    (packages / "torch").mkdir()
    (packages / "torch/__init__.py").touch()
    (packages / "torch/version.py").write_text("__version__ = '9.0.0'\n")
    assert "once for PyTorch 9.0.0" in ksweep("run", "spin", "-o", "spin", status=2).stderr
    shutil.rmtree(wheel)
    use(ksweep, monkeypatch, git / "bin/ksweep")
