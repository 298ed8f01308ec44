"""cache=rotated, and the replay of a model whose weights do not stay in the cache."""

import json

import pytest
from product import ROOT

NOTING = """
import json, ksweep, torch

def noted(x, view):
    is_view = view.data_ptr() - x.data_ptr() == 16 and view.stride() == (2,)
    with open("calls", "a") as file:
        print(json.dumps([x.data_ptr(), is_view, x[0].item(), x.requires_grad]), file=file)

def views(n, writes=False):
    def run(x, view):
        noted(x, view)
        return x.add_(1) if writes else x * 2

    x = torch.ones(n)
    return ksweep.Workload(run, (x, x[4::2]), in_place=writes)

def held(n):
    x, weight, scale = torch.randn(n), torch.randn(n), torch.tensor(2.0)
    run = {"given": lambda x: x * scale, "closure": lambda x: x * weight}
    return ksweep.Workload(run, x)
"""


def noted_calls(ksweep):
    return [json.loads(line) for line in (ksweep.directory / "calls").read_text().splitlines()]


@pytest.mark.parametrize("axes", [{}, {"pass_": "fwd_bwd"}, {"writes": "true"}])
def test_calls_take_turns_among_faithful_copies(ksweep, axes):
    ksweep.write("s.py", NOTING)
    ksweep.run("s.py:views", "--samples", "20", n=2**18, cache="warm,rotated", **axes)
    warm, rotated = ksweep.cases()
    assert rotated["method"] == "steady_clock_rotated" + "_per_call" * ("writes" in axes)
    assert rotated["peak_bytes"] == warm["peak_bytes"]
    calls = noted_calls(ksweep)
    assert {value for _, _, value, _ in calls} == {1}
    # The last two calls find the peak. Any cache has a few MiB, which takes as many copies.
    addresses, are_views, *_ = zip(*calls[-6:-2], strict=True)
    assert len(set(addresses)) == 4
    assert all(are_views)


def test_what_cannot_be_rotated_is_flushed_with_the_other_arms(ksweep):
    ksweep.write("s.py", NOTING)
    ksweep.run("s.py:held", "--samples", "2", n=f"4,{2**18}", impl="given", cache="rotated")
    small, large = ksweep.cases()
    assert (small["method"], large["method"]) == ("steady_clock_cold", "steady_clock_rotated")
    for flags in ([], ["--compare", "impl", "--replicates", "1", "--max-replicates", "1"]):
        ksweep.anew().run(
            "s.py:held", "--samples", "2", *flags, n=2**18, impl="given,closure", cache="rotated"
        )
        given, closure = ksweep.cases()
        assert given["method"] == closure["method"] == "steady_clock_cold"
        assert "another arm's inputs cannot be rotated" in given["remarks"][0]
        assert "as in a closure" in closure["remarks"][0]


def test_operators_and_cpp_scenarios_rotate_in_every_pass(ksweep, worker):
    axes = {"pass_": "fwd,bwd,fwd_bwd", "cache": "warm,rotated"}
    ksweep.run("aten::tanh", "--args", "randn(65536)", *worker, **axes)
    runs = [ksweep.cases()]
    if not worker:
        ksweep.anew().run("householder", b=16, d=64, r=64, impl="ksweep", dtype="float32", **axes)
        runs.append(ksweep.cases())
    for cases in runs:
        assert [case["method"] for case in cases] == ["steady_clock", "steady_clock_rotated"] * 3
        assert all(case["checked"] for case in cases)
        peaks = [case["peak_bytes"] for case in cases]
        assert peaks[::2] == peaks[1::2]


def test_a_capture_marks_the_weights_that_a_model_streams(ksweep):
    flags = ["-a", "width=4096", "-a", "rows=4", "-a", "pass=fwd", "--device", "meta"]
    ksweep("capture", f"{ROOT}/tests/support/small_models.py:module", *flags, "-o", "m.ops")
    lines = [
        line for line in (ksweep.directory / "m.ops").read_text().splitlines() if "mm(" in line
    ]
    # The other seven matrices take 128 MiB each. An activation was made just before.
    assert "mm(randn(4, 8192), randn(8192, 4096, strides=[1, 8192], reuse_mib=896))" in lines[1]

    calls = [f"aten::mv(randn(512, 512, reuse_mib={mib}), randn(512))" for mib in (1, 9000)]
    ksweep.write("m.ops", "\n".join([*calls, "aten::add_(randn(512, 512, reuse_mib=9000), 1)"]))
    ksweep.run("m.ops")
    rotated = "steady_clock_rotated"
    assert ksweep.column("method") == ["steady_clock", rotated, f"{rotated}_per_call"]
    assert ksweep.column("checked") == [True] * 3
    ksweep.anew().run("m.ops", cache="warm")
    assert not any("rotated" in method for method in ksweep.column("method"))
