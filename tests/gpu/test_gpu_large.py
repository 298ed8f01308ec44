"""Checks of cases that take a third of a GPU's memory."""

import pytest
from product import ROOT

LARGE = f"{ROOT}/tests/support/large.py:large"


@pytest.mark.parametrize(
    ("kind", "pass_", "mib"),
    [("row_sums", "fwd", 32), ("matmul", "fwd_bwd", 8), ("convolution", "fwd", 4)],
)
def test_a_third_of_the_memory_is_checked_and_its_peak_stays(ksweep, kind, pass_, mib):
    axes = {"kind": kind, "pass_": pass_, "mib": mib}
    ksweep.run(LARGE, "--samples", 1, impl="unjudged", **axes)
    (peak,) = ksweep.column("peak_bytes")
    workspaces = 2**26  # cuBLAS's, which the limit counts too.
    limit = f"{3 * int(peak) + workspaces}B"
    ksweep.anew().run(LARGE, "--samples", 1, "--memory-limit", limit, status=1, **axes)
    right, wrong = ksweep.cases()
    assert (right["checked"], right["reference_dtype"], right["peak_bytes"]) == (
        True,
        "float64",
        peak,
    )
    assert right["reference_slices"] > 1
    assert (right["outcome"], wrong["outcome"]) == ("ok", "wrong")


def test_a_tuning_shares_answers_that_belong_on_the_gpu(ksweep):
    code = """
import ksweep, torch
def _reference(x):
    with open("calls", "a") as calls: calls.write("x")
    return x.relu()
def mine(device, block):
    return ksweep.Workload(lambda x: x.relu(), (torch.randn(256, 256, device=device),), _reference)
"""
    flags = ("--over", "block", "--replicates", 2, "--max-replicates", 2)
    ksweep("tune", *ksweep.arguments(ksweep.write("mine.py", code), *flags, block="1,2")[1:])
    assert (ksweep.directory / "calls").read_text() == "xx"
