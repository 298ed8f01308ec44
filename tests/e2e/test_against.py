"""run --against races the working tree against a revision, and --impl takes parts of a package."""

import json
import subprocess

import pytest

#: Its metric `version` tells which tree's helper a case ran.
BENCH = """
import ksweep, torch
from mylib import helper, op

def bench():
    metrics = {"version": helper.VERSION}
    return ksweep.Workload(op.double, (torch.randn(4),), lambda x: 2 * x, metrics=metrics)
"""
HELPER = """
import time
VERSION = {version}
def wait():
    end = time.perf_counter() + {seconds}
    while time.perf_counter() < end:
        pass
"""
OP = "from .helper import wait\ndef double(x): wait(); return x + x\n"
#: As setuptools writes one for an editable install.
HOOK = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "mylib":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.insert(0, Finder)
"""
ONCE = ("--against", "HEAD", "--replicates", 1)
BRIEFLY = ("--against", "HEAD", "--samples=5", "--replicates=2", "--max-replicates=2")


class Project:
    def __init__(self, ksweep, outside):
        self.ksweep, self.outside, self.package = ksweep, outside, "mylib"
        ksweep.env["XDG_CACHE_HOME"] = str(outside / "cache")

    def start(self, package="mylib", bench=True):
        self.package = package
        self.ksweep.write(f"{package}/__init__.py", "")
        self.ksweep.write(f"{package}/op.py", OP)
        if bench:
            self.ksweep.write("bench.py", BENCH)
        self.edit(version=1)
        return self.ksweep.commit()

    def edit(self, version=2, seconds=0.001, comment=""):
        text = HELPER.format(version=version, seconds=seconds) + comment
        self.ksweep.write(f"{self.package}/helper.py", text)

    def gate(self, status):
        """The codes of the comparison's findings."""
        output = self.outside / "verdicts.json"
        flags = ("--fail-slower", "300%", "-o", output)
        self.ksweep("compare", self.ksweep.output, *flags, status=status)
        return [one["code"] for one in json.loads(output.read_text())["findings"]]

    def refusal(self, *what):
        result = self.ksweep.run(*(what or ["bench.py"]), *ONCE, status=2)
        return result.stderr.splitlines()[-1]


@pytest.fixture
def project(ksweep, tmp_path_factory):
    return Project(ksweep, tmp_path_factory.mktemp("outside"))


@pytest.mark.parametrize(
    ("change", "status"),
    [({"seconds": 0.0011}, 3), ({"comment": "# A thought.\n"}, 0)],
    ids=["slower by a tenth", "a comment"],
)
def test_the_gate_judges_a_change_to_a_helper(ksweep, project, change, status):
    commit = project.start()
    project.edit(**change)
    table = ksweep.run("bench.py", "--against", "HEAD", "--samples=40", "--max-replicates=5").stdout
    assert f"against HEAD ({commit[:12]})" in table
    assert ksweep.column("version") == [1, 2]
    assert ksweep.column("checked") == [True, True]
    ksweep("compare", "run", "--fail-slower", "3%", status=status)


def test_the_tree_and_its_repository_are_left_as_they_were(ksweep, project):
    def state():
        files = (path for path in ksweep.directory.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}

    project.start()
    project.edit(version=3)
    ksweep.git("add", ".")
    project.edit(version=2)
    (ksweep.directory / "bench.py").touch()  # Git would refresh its index for that.
    ksweep.output = project.outside / "run"
    ksweep.env["PYTHONDONTWRITEBYTECODE"] = "1"
    before = state()
    ksweep.run("bench.py", *ONCE)
    assert state() == before
    assert ksweep.column("version") == [1, 2]
    replayed = ksweep("replay", ksweep.output, "--case", "env=base").stdout
    figures = [word for word in replayed.splitlines()[-1].split() if not word.strip(",").isalpha()]
    assert figures[-2:].count("1") == 1


@pytest.mark.parametrize("way", ["path", "hook"])
def test_each_arm_imports_its_own_tree_under_an_editable_install(ksweep, project, way):
    project.start("src/mylib")
    project.edit()
    source = ksweep.directory / "src"
    hook = HOOK.format(init=str(source / "mylib/__init__.py"))
    (project.outside / "sitecustomize.py").write_text(hook)
    ksweep.env["PYTHONPATH"] = str(source if way == "path" else project.outside)
    ksweep.run("bench.py", *ONCE)
    assert ksweep.column("version") == [1, 2]


def test_a_statement_imports_from_its_own_tree(ksweep, project):
    project.start()
    project.edit()
    statement = ("--setup=from mylib import helper", "--stmt=assert helper.VERSION == 1")
    ksweep.run(*statement, *ONCE, status=1)
    assert ksweep.column("outcome") == ["ok", "error"]


def test_a_new_benchmark_runs_on_the_old_modules(ksweep, project):
    project.start(bench=False)
    project.edit()
    ksweep.write("bench.py", BENCH)
    ksweep.write("unused.py", "")
    ksweep.run("bench.py", *ONCE)
    assert ksweep.column("version") == [1, 2]
    findings = json.loads(ksweep.export("run.json").read_text())["meta"]["findings"]
    named = {one["code"]: one["text"] for one in findings}
    assert "bench.py" in named["borrowed"]
    assert named["not raced"].endswith(": unused.py")


def test_a_renamed_benchmark_is_raced_against_its_old_self(ksweep, project):
    project.start()
    ksweep.git("mv", "bench.py", "renamed.py")
    ksweep.write("renamed.py", BENCH.replace("helper.VERSION", "7"))
    ksweep.run("renamed.py", *ONCE)
    assert ksweep.column("version") == [1, 7]


def test_the_repository_is_that_of_the_current_directory(ksweep, project):
    project.start(bench=False)
    project.edit()
    (project.outside / "bench.py").write_text(BENCH)
    subprocess.run(["git", "init", "-q", project.outside], check=True)
    ksweep.env["PYTHONPATH"] = str(ksweep.directory)
    ksweep.run(project.outside / "bench.py", *ONCE)
    assert ksweep.column("version") == [1, 2]


def test_the_gate_cannot_judge_a_race_that_ran_nothing_of_the_revision(ksweep, project):
    project.start()
    ksweep.write("k.py", "def f(x): return -x")
    ksweep.run("aten::neg", "--args=randn(4)", "--impl=k=k.py", *BRIEFLY, impl="k")
    assert "no old code" in project.gate(status=2)


def test_the_gate_tells_of_equal_arms_and_of_a_later_edit(ksweep, project):
    project.start()
    ksweep.run("bench.py", *BRIEFLY)
    assert project.gate(status=0) == ["same code"]
    project.edit()
    assert "edited since" in project.gate(status=2)


def test_one_installed_copy_for_both_arms_is_refused(ksweep, project):
    project.start("src/mylib")
    subprocess.run(["cp", "-r", ksweep.directory / "src/mylib", project.outside], check=True)
    ksweep.env["PYTHONPATH"] = str(project.outside)
    project.edit()
    assert "src/mylib/helper.py has changed, but both arms load it from" in project.refusal()


def test_a_changed_file_that_both_arms_open_by_its_full_path_is_refused(ksweep, project):
    project.start()
    kernel = ksweep.write("kernel.cu", "old")
    ksweep.write("bench.py", f"{BENCH}\nopen({str(kernel)!r}).read()\n")
    ksweep.commit()
    kernel.write_text("new")
    assert "kernel.cu has changed, but both arms load it" in project.refusal()


def test_a_change_to_the_sources_of_a_prebuilt_library_is_refused(ksweep, project):
    source = ksweep.write("k.cpp", 'extern "C" int f() { return 1; }')
    subprocess.run(["c++", "-shared", source, "-o", ksweep.directory / "k.so"], check=True)
    ksweep.write(".gitignore", "*.so\n")
    project.start()
    ksweep.write("bench.py", f"{BENCH}\nimport ctypes\nctypes.CDLL('./k.so')\n")
    ksweep.commit()
    project.edit()
    ksweep.run("bench.py", *ONCE)
    assert ksweep.column("version") == [1, 2]

    source.write_text('extern "C" int f() { return 2; }')
    ksweep.anew()
    assert "k.cpp has changed, but" in project.refusal()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["bench.py", "--against", "nowhere"], "names no commit"),
        (["bench.py", "--against=--help"], "names no commit"),
        (["bench.py", "--against", "HEAD", "--compare", "threads"], "leave out --compare"),
        (["matmul", "--against", "HEAD"], "races your own code"),
    ],
)
def test_what_cannot_be_raced_is_refused(ksweep, project, arguments, says):
    project.start()
    assert says in ksweep.refusal(*ksweep.arguments(*arguments))


def test_a_cpp_impl_is_built_from_each_trees_headers(ksweep, project):
    source = "at::Tensor f(const at::Tensor& x) { return x.mul(factor); }"
    ksweep.write("k.cpp", f'#include <ATen/core/Tensor.h>\n#include "k.h"\n{source}\n')
    ksweep.write("k.h", "const int factor = -1;")
    ksweep.commit()
    ksweep.write("k.h", "const int factor = 1;")
    ksweep.run("aten::neg", "--args=randn(4)", "--impl=k=k.cpp", *ONCE, impl="k", status=1)
    assert ksweep.column("outcome") == ["ok", "wrong"]


def test_an_impl_may_be_part_of_a_package(ksweep):
    for tree, sign in (("right", "-"), ("wrong", "+")):
        ksweep.write(f"{tree}/mylib/__init__.py", "")
        ksweep.write(f"{tree}/mylib/helper.py", f"def f(x): return {sign}x")
        ksweep.write(f"{tree}/mylib/relative.py", "from .helper import f")
        ksweep.write(f"{tree}/mylib/absolute.py", "from mylib.helper import f")
    ksweep.env["PYTHONPATH"] = str(ksweep.directory / "right")
    impls = ["mylib.relative:f", "wrong/mylib/relative.py:f", "wrong/mylib/absolute.py:f"]
    flags = [f"--impl=i{number}={code}" for number, code in enumerate([*impls, "mylib.no:f"])]
    ksweep.run("aten::neg", "--args=randn(4)", *flags, status=1)
    assert ksweep.column("outcome") == ["ok", "ok", "wrong", "wrong", "error"]
