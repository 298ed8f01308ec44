"""A user's own C++ and CUDA."""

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
def test_the_cuda_example_compiles_and_loads(ksweep, project):
    ksweep.run(ROOT / "scenarios/examples/saxpy.cu")
    assert {(c["outcome"], c["evidence"]) for c in ksweep.cases()} == {("skipped", "needs a GPU")}
