"""What the benchmarks share. Every ratio comes from one run, with its sides measured in turn."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CELLS = [
    (1, 4, 4),
    (1, 64, 16),
    (1, 256, 256),
    (1, 1024, 32),
    (1, 1024, 1024),
    (1, 2048, 128),
    (32, 64, 64),
    (32, 256, 32),
    (128, 512, 4),
    (128, 1024, 1),
    (512, 32, 32),
    (2048, 4, 4),
    (2048, 16, 8),
]
EXPONENTIAL_CELLS = [
    (1, 4),
    (1, 16),
    (1, 64),
    (1, 256),
    (1, 1024),
    (8, 128),
    (32, 16),
    (32, 64),
    (512, 8),
    (512, 32),
    (2048, 4),
    (65536, 3),
]
PEER_SETUP = """
from torch_householder import torch_householder_orgqr
v = (torch.randn(b, d, r).tril(-1) + torch.eye(d, r)).to(device).requires_grad_()
"""
PEER = "--stmt=torch.autograd.grad(torch_householder_orgqr(v).abs().sum(), v)"


def sweep(build, what, *flags, env=None, **axes):
    """Returns the cases of a run, all of them ok, and its wall time."""
    ksweep = build / "bin/ksweep"
    for name, values in axes.items():
        flags += ("-a", f"{name.rstrip('_')}={values}")
    with tempfile.TemporaryDirectory() as run:
        start = time.perf_counter()
        command = [ksweep, "run", what, "--device", "cpu", "-o", run, *flags]
        result = subprocess.run(command, capture_output=True, errors="replace", env=env)
        wall = time.perf_counter() - start
        assert result.returncode == 0, result.stdout + result.stderr
        subprocess.run([ksweep, "export", run, "-o", f"{run}/run.json"], check=True)
        cases = json.loads(Path(run, "run.json").read_text())["cases"]
    assert all(case["outcome"] == "ok" for case in cases), cases
    return cases, wall


def report(figure, target, met):
    print(f"{figure}  [target: {target}; {'met' if met else 'MISSED'}]\n", flush=True)
    return met


def main(*figures):
    known = {figure.__name__: figure for figure in figures}
    if unknown := set(sys.argv[2:]) - set(known):
        sys.exit(f"unknown benchmark {unknown.pop()}; choose from {', '.join(known)}")
    met = [known[name](Path(sys.argv[1]).resolve()) for name in sys.argv[2:] or known]
    sys.exit(0 if all(met) else 1)
