"""Counts ksweep's verdicts on KernelBench problems: kernelbench.py BUILD PROBLEM.py...

Each problem is shrunk, and run in float32 and bfloat16 beside a solution whose output is 5% too
large.
"""

import json
import math
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

BUILD = Path(sys.argv[1]).resolve()
MOST_ELEMENTS = 2**18
SCALED = """

class ModelNew(Model):
    def forward(self, *inputs):
        return super().forward(*inputs) * 1.05
"""


class LargestTensor(TorchDispatchMode):
    """Also the sum of all, which tells a step that helps from one that does not."""

    largest = total = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.largest, self.total = (
                max(self.largest, result.numel()),
                self.total + result.numel(),
            )
        return result


def cost(problem, sizes):
    try:
        with torch.device("meta"), LargestTensor() as seen:
            workload = problem.workload(
                {"case": sizes | {"dtype": "float32"}, "seed": 0}, "meta", None
            )
            assert workload.run(*workload.inputs).numel() > 0
    except Exception:  # These sizes do not fit together.
        return math.inf, math.inf
    return seen.largest, seen.total


def shrunk(path):
    """Halves the largest sizes, alone or with their equals, for as long as the model runs."""
    sys.path.insert(0, str(BUILD / "lib/ksweep/python"))
    from ksweep._worker import scripts
    from ksweep._worker.problems import Problem
    from ksweep._worker.sources import Sources

    problem = Problem(scripts.load(path, Sources())[0])
    sizes = problem.sizes()
    largest, total = cost(problem, sizes)
    while largest > MOST_ELEMENTS:
        values = sorted({size for size in sizes.values() if size >= 8}, reverse=True)
        groups = [[name for name in sizes if sizes[name] == value] for value in values]
        for names in (choice for group in groups for choice in (group, *([n] for n in group))):
            smaller = sizes | {name: sizes[name] // 2 for name in names}
            if (found := cost(problem, smaller))[1] < total:
                sizes, (largest, total) = smaller, found
                break
        else:
            break
    assert largest < 16 * MOST_ELEMENTS, f"{path} stays too large, at {sizes}"
    return sizes


def run(path):
    with tempfile.TemporaryDirectory() as directory:
        scaled, output = Path(directory, "scaled.py"), Path(directory, "cases.json")
        scaled.write_text(path.read_text() + SCALED)
        flags = ["-a", "dtype=float32,bfloat16", "--impl", f"scaled={scaled}", "--samples", "1"]
        flags += [word for item in shrunk(path).items() for word in ("-a", "{}={}".format(*item))]
        for words in (
            ["run", path, *flags, "-o", directory + "/run"],
            ["export", directory + "/run", "-o", output],
        ):
            done = subprocess.run([BUILD / "bin/ksweep", *words], capture_output=True, text=True)
            assert done.returncode in (0, 1), f"{path}: {done.stderr}"
        return json.loads(output.read_text())["cases"]


def result(case):
    return "unchecked" if case["outcome"] == "ok" and not case["checked"] else case["outcome"]


def main():
    paths, counts = [Path(name).resolve() for name in sys.argv[2:]], Counter()
    with ProcessPoolExecutor() as pool:
        for path, cases in zip(paths, pool.map(run, paths), strict=True):
            found = {(case["case"]["dtype"], case["case"]["impl"]): case for case in cases}
            for dtype in ("float32", "bfloat16"):
                stock, scaled = found[dtype, "model"], found[dtype, "scaled"]
                counts[dtype, "stock", result(stock)] += 1
                if result(stock) == "ok":
                    counts[dtype, "scaled", result(scaled)] += 1
                if (result(stock), result(scaled)) != ("ok", "wrong"):
                    odd = scaled if result(stock) == "ok" else stock
                    why = (odd["evidence"] or ", ".join(odd["remarks"])).partition("\n")[0]
                    print(
                        f"{path.stem} {dtype} {odd['case']['impl']}: {result(odd)}: {why}",
                        flush=True,
                    )
    for key, count in sorted(counts.items()):
        print(*key, count)


if __name__ == "__main__":
    main()
