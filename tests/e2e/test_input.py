"""Bad input gets status 2 and one line, before any worker starts."""

import os
import resource
import shlex
import shutil
import signal

import product
import pytest
import torch

REFUSALS = {
    "run housholder -o out": "did you mean 'householder'?",
    "run householder -a imp=aten -o out": "unknown axis 'imp'; did you mean 'impl'?",
    "run householder -a dtype=flaot32 -o out": "did you mean 'float32'?",
    "run householder -a dtype=half -o out": "Choose from float32, float64",
    "run householder -a d=64..1:x2 -o out": "runs backward",
    "run householder -a d= -o out": "empty value",
    "run householder -a d -o out": "NAME=VALUES",
    "run householder -a d=0 -o out": "from 1 up",
    "run householder -a d=-4 -o out": "from 1 up",
    "run householder -a d=1 -a d=2 -o out": "given twice",
    "run householder -a d=1 r=1 -o out": "its own -a",
    "run householder -a d=2 -a r=4 -o out": "needs r <= d",
    "run matmul -a m=1..200 -a k=1..200 -a n=1..200 -o out": "limit of 1,000,000",
    "run matmul --timeout 5 -o out": "with a unit",
    "run matmul --samples 0 -o out": "from 1 to",
    "run matmul --seed -1 -o out": "from 0 to",
    "run matmul --device gpu -o out": "auto, cpu, cuda, cuda:N,... or cuda:all",
    "run matmul --device cuda:1,1 -o out": "repeats a GPU",
    "run matmul --compare dtpe -o out": "did you mean 'dtype'?",
    "run matmul --compare dtype -o out": "only the value float32",
    "run matmul --compare m -a m=1..17 -o out": "past the limit of 16",
    "run matmul --effect 2 -o out": "such as 3%",
    "run matmul --jobs 1000 --device cpu -o out": "needs a physical core each",
    "run matmul --env a=/bin/sh --env a=/bin/sh -o out": "names a twice",
    "compare old --fail-slower 3": "such as 3%",
    "compare old -o out.txt": "Choose from .md, .json, .xml",
    "run matmul --retry omm -o out": "did you mean 'oom'?",
    "run matmul --budgte 1s -o out": "did you mean '--budget'?",
    "run matmul -o file": "cannot write to 'file'",
    "run matmul -o file/out": "cannot write to 'file/out'",
    "run matmul -o /proc/out": "cannot write to '/proc/out'",
    "run matmul -o old": "would be overwritten",
    "run absent.toml -o out": "cannot read absent.toml",
    "run typo.toml -o out": "typo.toml:2: unknown key 'budgt'; did you mean 'budget'?",
    "run absent.so -o out": "there is no file",
    "run": "needs something to time",
    "run matmul --fuzz 0 -o out": "from 1 to 100000",
    "run matmul --fuzz 2 -a m=4 -o out": "m comes from the fuzzer",
    "run matmul --fuzz 2 --cases file -o out": "give one of them",
    "run matmul --cases file -o out": "file has no header",
    "run householder --fuzz 2 -o out": "has no fuzzer",
    "run householder --env a=/bin/sh -o out": "leave out --env",
    "run matmul --env a=absent -o out": "is not a Python",
    "run matmul --stmt x -o out": "take the place of a scenario",
    "run matmul --args x -o out": "describe an operator",
    "run matmul -a mkldnn=maybe -o out": "is not a switch",
    "run aten::abs --args 'randn(n' -o out": "expected a comma or ')'",
    "run aten::abs --args 'randn(n)' -o out": "pass -a n=VALUES",
    "run --stmt x -a y=1 -o out": "unknown axis 'y'",
    "submit matmul --method cupti --device cpu --shards 2 --dry-run -o out": "needs a GPU",
    "shwo old": "did you mean 'show'?",
    "show old": "holds no journal",
    "show absent": "cannot read absent",
    "list matmull": "did you mean 'matmul'?",
    "export old -o out.xlsx": "Choose from .pth, .csv, .json, .md",
    "export old -o out.csv --layout torch-householder": "writes a .pth",
}


@pytest.fixture(scope="module")
def without_workers(tmp_path_factory):
    """A copy of the program that has no worker to start."""
    prefix = tmp_path_factory.mktemp("prefix")
    for folder in ("bin", "lib", "share"):
        ignore = shutil.ignore_patterns("ksweep-*", "*.so")
        shutil.copytree(product.BUILD / folder, prefix / folder, ignore=ignore)
    return prefix / "bin/ksweep"


def contents(directory):
    files = (path for path in directory.rglob("*") if not path.name.startswith(".lock"))
    return {path: path.is_file() and path.read_bytes() for path in files}


@pytest.mark.parametrize("command", REFUSALS)
def test_refusals(ksweep, without_workers, monkeypatch, command):
    monkeypatch.setattr(product, "KSWEEP", without_workers)
    (ksweep.directory / "file").write_text("mine")
    (ksweep.directory / "old").mkdir()
    (ksweep.directory / "old/results.pth").write_text("mine")
    (ksweep.directory / "typo.toml").write_text('scenario = "matmul"\nbudgt = "1s"\n')
    before = contents(ksweep.directory)
    assert REFUSALS[command] in ksweep.refusal(*shlex.split(command))
    assert contents(ksweep.directory) == before


def test_a_missing_worker_is_named(ksweep, without_workers, monkeypatch):
    monkeypatch.setattr(product, "KSWEEP", without_workers)
    assert "Build or install ksweep again" in ksweep.refusal(*ksweep.arguments("matmul"))
    assert not ksweep.output.exists()


def test_dry_run_counts_the_full_sweep(ksweep, without_workers, monkeypatch):
    monkeypatch.setattr(product, "KSWEEP", without_workers)
    output = ksweep("run", "householder-full", "--dry-run", "-o", "run").stdout
    assert "6,528 cases to run" in output
    assert not ksweep.output.exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error(ksweep):
    assert "--device cpu" in ksweep.refusal("run", "matmul", "--device", "cuda", "-o", "run")
    assert not ksweep.output.exists()


def test_a_library_that_is_no_plugin_is_refused(ksweep):
    library = os.path.join(os.path.dirname(torch.__file__), "lib/libc10.so")
    assert "KSWEEP_SCENARIOS" in ksweep.refusal("run", library, "--dry-run")
    assert "several scenarios" in ksweep.refusal("list", product.BUILD / "tests/faults.so")


OVERSIZED = {
    "dotted.toml": lambda: "a." * 100_000 + "a = 1",
    "quoted.toml": lambda: '"a,".' * 100_000 + "a = 1",
    "wide.csv": lambda: "m,k,n," + ",".join(f"c{i}" for i in range(50_000)) + "\n" + "1," * 50_003,
    "long.csv": lambda: "m\n" + "1\n" * 8_000_000,
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_input_is_refused_in_little_memory(ksweep, name):
    (ksweep.directory / name).write_text(OVERSIZED[name]())
    what = [name] if name.endswith("toml") else ["matmul", "--cases", name]
    process = ksweep.start(
        "run",
        *what,
        "--dry-run",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20,) * 2),
    )
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 2 and name in said and ("limit" in said or "over 2,000" in said)


def test_an_integer_that_does_not_fit_is_refused(ksweep):
    assert "64-bit" in ksweep.refusal(
        "run", "--stmt=n", "-a", f"n={2**63},{2**63 + 1}", "--dry-run"
    )
    assert "64-bit" in ksweep.refusal(
        "run", "aten::neg", "--args", f"full({2**63}, 4)", "--dry-run"
    )


def test_slow_planning_shows_progress_and_can_be_interrupted(ksweep):
    spec = 'stmt = "m"\nfuzz = 100000\n[fuzzer.parameters]\nm = "uniform(1, 99999)"\n'
    (ksweep.directory / "rare.toml").write_text(
        spec + '[fuzzer.constraints]\nrare = "m % 400 == 0"'
    )
    process = ksweep.start("run", "rare.toml", "--dry-run")
    assert "of 100,000 draws" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=120)[0] == "" and process.returncode == 130
