"""Counts ksweep's verdicts on the operators of PyTorch's OpInfo: opinfo.py BUILD [NAME...]

Each operator gets its largest sample of under 20,000 elements, in float32 and bfloat16, forward and
backward. It runs as it is, and with its floating-point outputs 5% too large.
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

OPERATORS = {info.full_name: info for info in op_db}
AXES, DTYPES = ("op", "impl", "dtype", "pass"), ("float32", "bfloat16")
MOST_ELEMENTS = 20_000


def flattened(sample):
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    return leaves, structure, [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def largest_sample(info, dtype, differentiates):
    def size(sample):
        return sum(tensor.numel() for tensor in flattened(sample)[2])

    samples = info.sample_inputs("cpu", dtype, requires_grad=differentiates, set_seed=False)
    return max((s for s in samples if size(s) < MOST_ELEMENTS), key=size, default=None)


def scaled(tensor):
    return tensor * 1.05 if tensor.is_floating_point() else tensor


def opinfo(op, impl, dtype: torch.dtype, pass_):
    import ksweep

    info = OPERATORS[op]
    if (sample := largest_sample(info, dtype, pass_ != "fwd")) is None:
        raise ksweep.Skip("it has no sample")
    leaves, structure, inputs = flattened(sample)

    def call(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, rest, keywords = tree_unflatten(filled, structure)
        return info.op(first, *rest, **keywords)

    def count_nonzero(output):
        tensors = (t for t in tree_leaves(output) if isinstance(t, torch.Tensor))
        floats = (t.detach().to_dense() for t in tensors if t.is_floating_point())
        return {"nonzero": sum(t.nan_to_num(0, 0, 0).count_nonzero().item() for t in floats)}

    runs = {
        "right": lambda *tensors: call(*tensors),
        "scaled": lambda *tensors: tree_map_only(torch.Tensor, scaled, call(*tensors)),
    }
    return ksweep.Workload(runs[impl], inputs, call, metrics=count_nonzero)


def cases_of(name):
    info = OPERATORS[name]
    for dtype in DTYPES:
        if getattr(torch, dtype) in info.supported_dtypes("cpu"):
            yield from ((name, impl, dtype, "fwd") for impl in ("right", "scaled"))
            backward = info.supported_backward_dtypes("cpu") if info.supports_autograd else ()
            yield from [(name, "right", dtype, "fwd_bwd")] * (getattr(torch, dtype) in backward)


def main():
    program = Path(sys.argv[1]).resolve() / "bin/ksweep"
    with tempfile.TemporaryDirectory() as directory:
        listed, run, output = (Path(directory, name) for name in ("cases.csv", "run", "run.json"))
        with listed.open("w") as file:
            rows = [case for name in sys.argv[2:] or OPERATORS for case in cases_of(name)]
            csv.writer(file).writerows([AXES, *rows])
        flags = ["--cases", listed, "--samples", "1", "--budget", "1ms", "--jobs", "2", "-o", run]
        subprocess.run([program, "run", f"{__file__}:opinfo", *flags], capture_output=True)
        subprocess.run([program, "export", run, "-o", output], check=True)
        cases = json.loads(output.read_text())["cases"]
    counts = Counter()
    for case in cases:
        point, result = case["case"], case["outcome"]
        result = "unchecked" if result == "ok" and not case["checked"] else result
        if point["impl"] == "scaled" and result == "ok" and case["nonzero"] == 0:
            continue
        counts[point["impl"], result] += 1
        if (point["impl"], result) not in (("right", "ok"), ("scaled", "wrong")):
            print(
                *(point[axis] for axis in AXES), result, case["evidence"].partition("\n")[0][:200]
            )
    for key, count in sorted(counts.items()):
        print(*key, count)


if __name__ == "__main__":
    main()
