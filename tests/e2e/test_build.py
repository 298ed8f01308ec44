"""What the build promises."""

import subprocess
import sys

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


def test_the_supervisor_loads_neither_torch_nor_cuda():
    libraries = [line for line in needed(KSWEEP).splitlines() if "NEEDED" in line]
    assert libraries
    assert not any("torch" in line or "libcu" in line or "c10" in line for line in libraries)


@pytest.mark.skipif(not HAS_CUDA, reason="this build has no CUDA")
def test_the_worker_keeps_torch_cuda_and_searches_by_rpath():
    dynamic = needed(BUILD / "lib/ksweep/ksweep-worker")
    assert "libtorch_cuda.so" in dynamic
    assert "(RPATH)" in dynamic
    assert "(RUNPATH)" not in dynamic


@pytest.mark.parametrize(
    ("nvidia_smi", "expected"),
    [("", "80-real;90"), ("NVIDIA-SMI has failed 1.2", "80-real;90"), ("8.9\n12.0\n8.9", "89;120")],
)
def test_architectures_follow_the_gpus(tmp_path, nvidia_smi, expected):
    assert call_cmake(tmp_path, "ksweep_cuda_architectures", nvidia_smi) == expected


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
    output = subprocess.check_output(["cmake", "-S", ROOT, "-B", tmp_path, *flags], text=True)
    assert "for the CPU only, because" in output
    commands = (tmp_path / "compile_commands.json").read_text()
    assert "no_cuda.cpp" in commands
    assert "device/cuda/" not in commands
