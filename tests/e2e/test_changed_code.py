"""A run never goes on, or shows its old times, after its code has changed."""

import json
import os
import shutil
import subprocess

import pytest
from product import INSTANT

GOOD, BAD = "def f(x): return -x\n", "def f(x): return +x\n"  # Of one size, as a .pyc would miss.
SCENARIO = """
import ksweep, torch
{top}
def s(n=4):
    {inside}
    return ksweep.Workload(f, (torch.randn(n),), torch.neg)
"""
BY_PATH = """from importlib.util import module_from_spec, spec_from_file_location as find
    spec = find("any", "lib/mine/k.py")
    m = module_from_spec(spec); spec.loader.exec_module(m); f = m.f"""
WAYS = {
    "top": (["s.py"], "from mine.k import f", "pass"),
    "inside": (["s.py"], "", "from mine.k import f"),
    "by_path": (["s.py"], "", BY_PATH),
    "impl": (["s.py", "--impl", "a=a.py:f"], "f = torch.neg", "pass"),
    "setup": (["--setup=from mine.k import f", "--stmt", "assert f(1) < 0"], "", "pass"),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_edited_module_is_named_and_timed_by_again(ksweep, way):
    what, top, inside = WAYS[way]
    ksweep.env["PYTHONPATH"] = str(ksweep.directory / "lib")
    ksweep.env.pop("PYTHONDONTWRITEBYTECODE", None)
    ksweep.write("s.py", SCENARIO.format(top=top, inside=inside))
    ksweep.write("a.py", "from mine.k import f")
    module = ksweep.write("lib/mine/k.py", GOOD)
    ksweep.run(*what)
    assert "Nothing to run: these results are from 20" in ksweep.run(*what).stderr

    module.write_text(BAD)
    refusal = ksweep.refusal(*ksweep.arguments(*what))
    assert f"{module} has changed" in refusal
    assert "--again" in refusal
    ksweep.run(*what, "--again", status=1)
    assert ksweep.column("outcome")[-1] == ("error" if way == "setup" else "wrong")


def test_a_module_that_crashed_its_worker_is_known(ksweep):
    ksweep.write("s.py", SCENARIO.format(top="", inside="from k import f"))
    ksweep.write("k.py", "import os; os.abort()")
    ksweep.run("s.py", status=1)
    ksweep.write("k.py", GOOD)
    assert "k.py has changed" in ksweep.refusal(*ksweep.arguments("s.py"))


def install(ksweep, version):
    site = ksweep.directory / "site-packages"
    for old in site.glob("*.dist-info"):
        shutil.rmtree(old)
    ksweep.write(site / "k.py", GOOD)
    info = site / f"fast_kernels-{version}.dist-info"
    ksweep.write(info / "METADATA", f"Name: fast-kernels\nVersion: {version}\n")
    ksweep.write(info / "RECORD", "k.py,,\n")
    ksweep.env["PYTHONPATH"] = str(site)


def test_provenance_has_packages_variables_and_the_commit(ksweep):
    install(ksweep, "1.0")
    private = ("TORCH_HUB_TOKEN", "TRITON_PAT", "TORCH_CREDENTIALS", "TRITON_SERVER_DSN")
    ksweep.env |= {"TRITON_INTERPRET": "1", "MKL_CBWR": "AUTO", **dict.fromkeys(private, "hush")}
    ksweep.write("s.py", SCENARIO.format(top="", inside="from k import f"))
    commit = ksweep.commit()
    ksweep.run("s.py")
    facts = json.loads(ksweep.export("run.json").read_text())["meta"]["provenance"]
    assert "fast-kernels 1.0" in facts["packages"].split(", ")
    assert (facts["TRITON_INTERPRET"], facts["MKL_CBWR"]) == ("1", "AUTO")
    assert not any(b"hush" in path.read_bytes() for path in ksweep.output.iterdir())
    assert (facts["git_commit"], facts["git_dirty"]) == (commit, "false")

    install(ksweep, "1.1")
    assert "fast-kernels was 1.0, now 1.1" in ksweep.refusal(*ksweep.arguments("s.py"))
    del ksweep.env["TRITON_INTERPRET"]
    assert "TRITON_INTERPRET was 1, now unset" in ksweep.refusal(*ksweep.arguments("s.py"))


@pytest.mark.parametrize(
    ("changed", "is_dirty"), [("old.txt", "true"), ("new.py", "true"), ("new.log", "false")]
)
def test_provenance_tells_of_uncommitted_changes(ksweep, changed, is_dirty):
    ksweep.write("old.txt", "committed")
    ksweep.commit()
    ksweep.write(changed, "edited")
    ksweep.run("--stmt=1", "--env", f"e={INSTANT}")
    assert ksweep.journal()[0]["provenance"]["git_dirty"] == is_dirty


READERS = {
    "open": "open('k.cu').read()",
    "path": "__import__('pathlib').Path('k.cu').read_bytes()",
    "numpy": "__import__('numpy').loadtxt('k.cu')",
}


@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_the_code_reads_is_part_of_it(ksweep, reader):
    ksweep.write("s.py", SCENARIO.format(top="f = torch.neg", inside=READERS[reader]))
    ksweep.write("k.cu", "1")
    ksweep.run("s.py")
    data = ksweep.write("k.cu", "2")
    assert f"{data} has changed" in ksweep.refusal(*ksweep.arguments("s.py"))


def test_a_file_that_the_code_reads_and_then_writes_is_not(ksweep):
    inside = "text = open('cache.txt').read(); open('cache.txt', 'w').write(text + 'x')"
    ksweep.write("s.py", SCENARIO.format(top="f = torch.neg", inside=inside))
    ksweep.write("cache.txt", "")
    ksweep.run("s.py", "--isolate", n="1,2")
    ksweep.run("s.py", "--isolate", n="1,2,3")
    assert ksweep.column("outcome") == ["ok"] * 3


def test_a_rebuilt_library_is_named(ksweep):
    def build(number):
        source = ksweep.write("k.cpp", f'extern "C" int f() {{ return {number}; }}')
        subprocess.run(["c++", "-shared", source, "-o", ksweep.directory / "k.so"], check=True)

    what = ("--setup=import ctypes; f = ctypes.CDLL('./k.so').f", "--stmt", "f()")
    build(1)
    ksweep.run(*what)
    ksweep.run(*what)
    build(2)
    assert "k.so has changed" in ksweep.refusal(*ksweep.arguments(*what))


def test_the_flags_and_headers_of_an_extension_that_the_script_compiles_are_named(ksweep):
    ksweep.env["TORCH_EXTENSIONS_DIR"] = str(ksweep.directory / "extensions")
    ksweep.write("k.cpp", '#include "k.h"\nint f() { return number; }')
    header = ksweep.write("k.h", "const int number = 1;")
    inside = "f = torch.neg; load('k', ['k.cpp'], [os.environ['FLAG']], is_python_module=False)"
    top = "import os\nfrom torch.utils.cpp_extension import load"
    ksweep.env["FLAG"] = "-DA"
    ksweep.write("s.py", SCENARIO.format(top=top, inside=inside))
    ksweep.run("s.py")
    ksweep.run("s.py")
    ksweep.env["FLAG"] = "-DB"
    assert "the flags in" in ksweep.refusal(*ksweep.arguments("s.py"))
    ksweep.run("s.py", "--again")
    header.write_text("const int number = 2;")
    assert f"{header} has changed" in ksweep.refusal(*ksweep.arguments("s.py"))
    os.utime(header, (1e9, 1e9))
    assert "did not build that again" in ksweep.run("s.py", "--again", status=2).stderr


def test_an_edit_during_a_run_stops_it(ksweep):
    inside = f"from k import f; n == 2 and open('k.py', 'w').write({BAD!r})"
    ksweep.write("s.py", SCENARIO.format(top="", inside=inside))
    ksweep.write("k.py", GOOD)
    result = ksweep.run("s.py", "--isolate", n="1,2,3", status=2)
    assert "k.py has changed during the run" in result.stderr
    assert ksweep.column("outcome") == ["ok", "ok", "pending"]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("found_before", [False, True])
def test_a_new_file_that_an_import_finds_is_named(ksweep, lazy, found_before):
    ksweep.env["PYTHONPATH"] = str(ksweep.directory / "lib")
    ksweep.write("lib/k.py" if found_before else "lib/other.py", GOOD)
    line = "f = __import__('k').f if find_spec('k') else torch.neg"
    top = "from importlib.util import find_spec\n" + ("" if lazy else line)
    ksweep.write("s.py", SCENARIO.format(top=top, inside=line if lazy else "pass"))
    ksweep.run("s.py")
    module = ksweep.write("k.py", BAD)
    assert str(module) in ksweep.refusal(*ksweep.arguments("s.py", n="4,8"))
