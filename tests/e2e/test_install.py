"""Installs, used from elsewhere once their source is gone. ccache keeps the builds short."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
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


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_pip_from_git_and_from_a_wheel(ksweep, monkeypatch):
    source, wheels = ksweep.directory / "source", ksweep.directory / "wheels"
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "Source")):
        call("git", *words, cwd=source)

    # The same flags as the build's, or the cache would miss.
    cache = (BUILD / "CMakeCache.txt").read_text()
    same = re.findall(
        r"^((?:CMAKE_COMPILE_WARNING_AS_ERROR|CMAKE_CXX_COMPILER|KSWEEP_CUDA):.*)",
        cache,
        re.MULTILINE,
    )
    env = os.environ | {"CMAKE_ARGS": " ".join(f"-D{entry}" for entry in same)}
    git, wheel = ksweep.directory / "from git", ksweep.directory / "wheel"
    environment_with_torch(git)
    packages = environment_with_torch(wheel)
    flags = ("--no-build-isolation", "--no-deps", "--no-index")
    call(git / "bin/python", "-m", "pip", "wheel", *flags, "-w", wheels, source, env=env)
    call(git / "bin/python", "-m", "pip", "install", *flags, f"git+{source.as_uri()}", env=env)
    call(wheel / "bin/python", "-m", "pip", "install", *flags, *wheels.iterdir())
    shutil.rmtree(source)

    use(ksweep, monkeypatch, git / "bin/ksweep")
    shutil.rmtree(git)
    use(ksweep, monkeypatch, wheel / "bin/ksweep")
    ksweep("plot", "run-wheel", "-o", "plot.png")
    assert Path(call(wheel / "bin/python", "-c", USE, cwd=ksweep.directory).strip()).is_relative_to(
        wheel
    )
    (ksweep.directory / "s.cpp").write_text(SCENARIO)
    ksweep.env["XDG_CACHE_HOME"] = str(ksweep.directory / "cache")
    ksweep("run", "s.cpp", "--budget", "1ms", "-o", "compiled")

    (packages / "torch").mkdir()
    (packages / "torch/__init__.py").touch()
    (packages / "torch/version.py").write_text("__version__ = '9.0.0'\n")
    message = ksweep.refusal("run", "spin", "-o", "spin")
    assert "is now 9.0.0" in message and "pip install --force-reinstall" in message
