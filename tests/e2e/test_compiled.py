"""A user's own C++ and CUDA."""

import re
import subprocess

import pytest
import torch
from product import BUILD, HAS_CUDA, ROOT

SCENARIO = """
#include <ksweep/scenario.h>
#include "factor.h"

ksweep::Workload prepare(const ksweep::Params& params, ksweep::Inputs& inputs) {
  const auto dirty = std::make_shared<bool>(false);
  return {.run = [dirty](const ksweep::Tensors& in) {
            TORCH_CHECK(!std::exchange(*dirty, true));
            return in[0].mul(FACTOR);
          },
          .inputs = {inputs.drawn("x")},
          .reset = [dirty] { *dirty = false; },
          .reference = [](const ksweep::Tensors& in) { return in[0].add(in[0]); },
          .metrics = [scale = params.real("scale")](const ksweep::Tensors& out) {
            return std::map<std::string, double>{{"scaled_rows", scale * out[0].size(0)}};
          },
          .bytes = 8};
}

KSWEEP_SCENARIOS(ksweep::Scenario{.name = "twice", .prepare = prepare})
"""
SPEC = """
scenario = "{}"
fuzz = 3
[fuzzer.parameters]
rows = "uniform(2, 9)"
scale = "uniform(0.0, 1.0)"
[fuzzer.tensors.x]
sizes = ["rows", 3]
contiguous = 0
"""


@pytest.fixture
def project(ksweep):
    ksweep.env["XDG_CACHE_HOME"] = str(ksweep.directory / "a cache")
    folder = ksweep.directory / "my project"
    folder.mkdir()
    (folder / "twice.cpp").write_text(SCENARIO)
    (folder / "factor.h").write_text("#define FACTOR 2\n")
    (folder / "s.toml").write_text(SPEC.format("twice.cpp"))
    return folder


def expect_the_scenario_ran(ksweep):
    for case in ksweep.cases():
        assert (case["outcome"], case["checked"]) == ("ok", True)
        assert case["scaled_rows"] == case["case"]["scale"] * case["case"]["rows"]
        assert case["bytes_per_s"] * case["time_ms"] == pytest.approx(8000)


def test_a_source_file_is_compiled_once_for_each_state_of_its_headers(ksweep, project):
    assert "Compiling" in ksweep.run(project / "s.toml").stderr
    expect_the_scenario_ran(ksweep)
    assert "Compiling" not in ksweep.run(project / "s.toml").stderr
    assert "Compiling" not in ksweep("replay", "run", "--case", "draw=1").stderr
    (project / "factor.h").write_text("#define FACTOR 3\n")
    ksweep.output = ksweep.directory / "edited"
    ksweep.run(project / "s.toml", status=1)
    assert ksweep.column("outcome") == ["wrong"] * 3


def test_compiler_errors_are_shown_as_they_are(ksweep, project):
    (project / "bad.cpp").write_text("int f() { return undeclared; }\n")
    stderr = ksweep.run(project / "bad.cpp", status=2).stderr
    assert "bad.cpp:1:18: error:" in stderr
    assert "int f() { return undeclared; }" in stderr
    assert not ksweep.output.exists()


def test_find_package_builds_a_plugin(ksweep, project):
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.24)\nproject(mine CXX)\n"
        "find_package(ksweep REQUIRED)\nksweep_add_scenario(twice twice.cpp)\n"
    )
    build = project / "build"
    subprocess.run(
        ["cmake", "-S", project, "-B", build, f"-DCMAKE_PREFIX_PATH={BUILD}"], check=True
    )
    subprocess.run(["cmake", "--build", build], check=True)
    (project / "s.toml").write_text(SPEC.format("build/twice.so"))
    ksweep.run(project / "s.toml")
    expect_the_scenario_ran(ksweep)


def test_a_plugin_for_another_libtorch_is_refused(ksweep):
    version = torch.__version__.split("+")[0]
    older = "1" + version[1:]
    plugin = (BUILD / "tests/faults.so").read_bytes()
    patched = plugin.replace(f"PyTorch {version}".encode(), f"PyTorch {older}".encode())
    (ksweep.directory / "old.so").write_bytes(patched)
    refusal = ksweep.refusal(*ksweep.arguments("old.so:empty"))
    assert f"PyTorch {older}. Rebuild it against" in refusal


@pytest.mark.skipif(not HAS_CUDA, reason="this build has no CUDA")
def test_the_cuda_example_compiles_and_loads(ksweep):
    ksweep.run(ROOT / "scenarios/examples/saxpy.cu")
    assert {(c["outcome"], c["evidence"]) for c in ksweep.cases()} == {("skipped", "needs a GPU")}


WGMMA = 'asm volatile("wgmma.fence.sync.aligned;");'
TCGEN05 = 'asm volatile("tcgen05.fence::before_thread_sync;");'
GUARDED = f"#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{WGMMA}\n#endif"
needs_default_targets = pytest.mark.skipif(
    "architectures 80-real 90." not in (BUILD / "lib/ksweep/summary.txt").read_text(),
    reason="this build is not the one for a machine without a GPU",
)


def write_kernel(project, body):
    """With no header of PyTorch's it compiles quickly, and is no plugin."""
    (project / "kernel.cu").write_text(f"__global__ void kernel() {{\n{body}\n}}\n")
    return project / "kernel.cu"


def targets_in(library):
    """Those of the machine code, from the options that ptxas records, and those of other PTX."""
    code = library.read_bytes().decode("latin-1")
    machine = set(re.findall(r"-arch sm_(\d+a?)", code))
    return machine, set(re.findall(r"\.target sm_(\d+a?)", code)) - machine


@needs_default_targets
@pytest.mark.parametrize(
    ("body", "flags", "expected"),
    [
        (GUARDED, "", ({"80", "90a"}, {"90"})),
        (WGMMA, "", ({"90a"}, set())),
        (TCGEN05, "", ({"100a"}, set())),
        ("", "-gencode arch=compute_86,code=sm_86", ({"86"}, set())),
        (WGMMA, "-arch=sm_90a", ({"90a"}, set())),
    ],
    ids=["guarded", "wgmma", "tcgen05", "gencode", "arch"],
)
def test_a_kernel_is_compiled_for_the_gpus_that_can_run_it(ksweep, project, body, flags, expected):
    ksweep.env["KSWEEP_COMPILE_FLAGS"] = f"--no-compress {flags}"
    assert "is not a ksweep plugin" in ksweep.run(write_kernel(project, body), status=2).stderr
    (library,) = ksweep.directory.glob("a cache/**/*.so")
    assert targets_in(library) == expected


@needs_default_targets
def test_a_target_that_the_user_chose_is_never_replaced(ksweep, project):
    ksweep.env["KSWEEP_COMPILE_FLAGS"] = "-arch sm_80"
    stderr = ksweep.run(write_kernel(project, WGMMA), status=2).stderr
    assert "its target GPUs lack" in stderr and "again" not in stderr


@needs_default_targets
def test_find_package_offers_the_same_architectures(project):
    write_kernel(project, GUARDED)
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.24)\nproject(mine CUDA)\n"
        "find_package(ksweep REQUIRED)\nksweep_add_scenario(mine kernel.cu)\n"
        "set_property(TARGET mine PROPERTY CUDA_ARCHITECTURES ${ksweep_CUDA_ARCHITECTURES})\n"
    )
    nvcc = (BUILD / "lib/ksweep/compile-cu.txt").read_text().splitlines()[0]
    flags = [f"-DCMAKE_PREFIX_PATH={BUILD}", f"-DCMAKE_CUDA_COMPILER={nvcc}"]
    flags += ["-DCMAKE_CUDA_FLAGS=--no-compress"]
    subprocess.run(["cmake", "-S", project, "-B", project / "build", *flags], check=True)
    subprocess.run(["cmake", "--build", project / "build"], check=True)
    assert targets_in(project / "build/mine.so") == ({"80", "90a"}, {"90"})
