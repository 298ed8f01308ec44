"""What the build promises."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from product import BUILD, HAS_CUDA, KSWEEP, ROOT


def needed(program):
    return subprocess.check_output(["readelf", "-d", program], text=True)


def call_cmake(folder, function, argument):
    script = folder / "script.cmake"
    script.write_text(
        f'include("{ROOT}/cmake/CudaArchitectures.cmake")\n'
        f'{function}(found "{argument}")\nmessage("${{found}}")'
    )
    result = subprocess.run(["cmake", "-P", script], capture_output=True, text=True, check=True)
    return result.stderr.strip()


@pytest.mark.parametrize("program", [KSWEEP, BUILD / "lib/ksweep/ksweep_timer.so"])
def test_the_supervisor_and_the_timer_link_neither_torch_nor_cuda(program):
    libraries = [line for line in needed(program).splitlines() if "NEEDED" in line]
    assert libraries
    assert not any("torch" in line or "libcu" in line or "c10" in line for line in libraries)


@pytest.mark.skipif(not HAS_CUDA, reason="this build has no CUDA")
@pytest.mark.parametrize("gpu", ["sm_75", "sm_90", "sm_120"])
def test_the_blocking_kernel_is_valid_ptx(tmp_path, gpu):
    header = (ROOT / "harness/timer/blocking_kernel.h").read_text()
    (tmp_path / "k.ptx").write_text(re.search(r'(?s)R"ptx\((.*)\)ptx"', header)[1])
    nvcc = (BUILD / "lib/ksweep/compile-cu.txt").read_text().splitlines()[0]
    subprocess.run([nvcc, "-cubin", f"-arch={gpu}", "k.ptx"], cwd=tmp_path, check=True)
    assert b"ksweep_block" in (tmp_path / "k.cubin").read_bytes()


@pytest.mark.parametrize(
    ("built_for", "expected"),
    [
        ("80-real;90", "80-real;90a-real;90-virtual"),
        ("89;100-real", "89;100a-real;100-virtual"),
        ("90a;100f;120-virtual", "90a;100f;120-virtual"),
    ],
)
def test_scenarios_get_their_models_instructions_and_plain_ptx(tmp_path, built_for, expected):
    assert call_cmake(tmp_path, "ksweep_scenario_architectures", built_for) == expected


def test_a_build_without_cuda_says_so(tmp_path):
    flags = [f"-DKSWEEP_PYTHON={sys.executable}", "-DKSWEEP_CUDA=OFF", "-DKSWEEP_TESTS=OFF"]
    flags.append("-DKSWEEP_UNITY=OFF")  # So that each file has a command.
    output = subprocess.check_output(["cmake", "-S", ROOT, "-B", tmp_path, *flags], text=True)
    assert "for the CPU only, because" in output
    commands = (tmp_path / "compile_commands.json").read_text()
    assert "no_cuda.cpp" in commands
    assert "spin_cuda.cpp" not in commands and "timer/cuda_device.cpp" in commands


def test_a_source_that_cannot_be_downloaded_or_is_not_the_pinned_one(tmp_path):
    def refusal():
        command = ["cmake", f"-DKSWEEP_DOWNLOAD_DIR={tmp_path}", "-P", "cmake/Dependencies.cmake"]
        result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        assert result.returncode != 0
        return " ".join(result.stderr.split())

    with socket.socket() as proxy:  # It does not listen, so nothing leaves this machine.
        proxy.bind(("127.0.0.1", 0))
        env = {"PATH": os.environ["PATH"], "https_proxy": f"127.0.0.1:{proxy.getsockname()[1]}"}
        said = refusal()
        archive = Path(re.search(r"Copy that file to (.*), or run `apt install libfmt", said)[1])
        assert not list(archive.parent.iterdir())
        archive.write_text("a login page")
        assert f"{archive} has the SHA-256" in refusal()
