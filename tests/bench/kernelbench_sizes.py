"""Calculates which KernelBench problems can be checked at full size: BUILD PROBLEM.py...

Nothing runs at that size. A problem's bytes come from a forward pass on the meta device, so they
leave out the workspaces of cuBLAS and cuDNN. Whether it can be cut is found on a shrunk copy.
"""

import contextlib
import sys
import weakref
from collections import Counter
from pathlib import Path

import torch
from kernelbench import BUILD, shrunk
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

sys.path.insert(0, str(BUILD / "lib/ksweep/python"))
from ksweep._worker import references, scripts
from ksweep._worker.marks import Marks
from ksweep._worker.problems import Problem
from ksweep._worker.shelf import Shelf, bytes_in
from ksweep._worker.sources import Sources

GIB = 2**30


class PeakOfResults(TorchDispatchMode):
    live = peak = 0

    def _free(self, size):
        self.live -= size

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        is_new = not any(returned.alias_info for returned in function._schema.returns)
        for tensor in (t for t in tree_leaves(result) if is_new and isinstance(t, torch.Tensor)):
            self.live += tensor.nbytes
            weakref.finalize(tensor, self._free, tensor.nbytes)
        self.peak = max(self.peak, self.live)
        return result


def workload(problem, sizes, device):
    with torch.device(device):
        return problem.workload({"case": sizes | {"dtype": "float32"}, "seed": 0}, device, None)


def slicing_of(small):
    request = {"device_type": "cpu", "case": {}, "brief_check": True}
    side = references.ReferenceSide(
        Marks(contextlib.ExitStack()), Shelf({"least_bytes": 2**40}), request
    )
    with torch.no_grad():
        return side.find_slices(
            small, small.inputs, references.PLAIN_CALL | {"precision": "float64"}
        )[0]


def needs(path):
    """The bytes of a timed call, and those of a check by each way to run the reference."""
    problem = Problem(scripts.load(path, Sources())[0])
    full = workload(problem, problem.sizes(), "meta")
    with torch.device("meta"), torch.no_grad(), PeakOfResults() as seen:
        full.run(*full.inputs)
    inputs, weights = bytes_in(full.inputs), bytes_in(list(full.reference.parameters()))
    held = inputs + 3 * weights  # The solution's, and those of two references.
    call = inputs + seen.peak
    ways = {"float64": held + 2 * (call + weights), "float32": held + call}
    if slicing := slicing_of(workload(problem, shrunk(path), "cpu")):
        dims = {place: dim for cut in slicing.cuts for place, dim in cut.dims.items()}
        whole = bytes_in([t for place, t in enumerate(full.inputs) if place not in dims])
        count = min(full.inputs[place].size(dim) for place, dim in slicing.cuts[0].dims.items())
        ways["float64"] = min(
            ways["float64"], held + 2 * (weights + whole) + 2 * (call - whole) // count
        )
    least = held + seen.peak  # The kernel is called again.
    return weights + call, {name: max(size, least) for name, size in ways.items()}


def main():
    found = {path.stem: needs(path) for path in map(Path, sys.argv[2:])}
    for memory in (80, 24):
        room, counts = (memory - 1) * GIB, Counter()  # The context takes some.
        for name, (timed, ways) in found.items():
            way = next((way for way, size in ways.items() if size <= room), "unchecked")
            counts[result := way if timed <= room else "oom"] += 1
            if result != "float64":
                print(f"{memory} GiB: {name}: {result}")
        print(f"{memory} GiB, by calculation: {dict(counts)}")


if __name__ == "__main__":
    main()
