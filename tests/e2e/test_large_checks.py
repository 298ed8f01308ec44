"""Checks of cases that are large for their memory or their time."""

import re

import pytest
from product import ROOT

LARGE = f"{ROOT}/tests/support/large.py"
ONCE = ("--samples", 1)


def script(ksweep, code):
    return ksweep.write("mine.py", "import os, time, ksweep, torch\n" + code)


def room(ksweep, mib):
    """The flags that leave a case so much memory."""
    refusal = ksweep.refusal(*ksweep.arguments(f"{LARGE}:large", "--memory-limit", "1MiB"))
    least = int(re.search(r"at least (\d+) MiB", refusal)[1])
    return "--memory-limit", f"{least - 32 + mib}MiB"


def verdicts(ksweep):
    return [case["outcome"] if case["checked"] else case["evidence"] for case in ksweep.cases()]


def references(ksweep):
    return [(case["reference_dtype"], case["reference_slices"] > 1) for case in ksweep.cases()]


@pytest.mark.parametrize(
    ("kind", "pass_", "dtype", "mib", "peak"),
    [("elementwise", "fwd", "float32", 16, 32), ("row_sums", "fwd", "bfloat16", 32, 32)],
)
def test_a_third_of_the_memory_is_checked_to_its_last_element(
    ksweep, kind, pass_, dtype, mib, peak
):
    axes = {"kind": kind, "pass_": pass_, "dtype": dtype, "mib": mib}
    ksweep.run(f"{LARGE}:large", *ONCE, *room(ksweep, 3 * peak), status=1, **axes)
    assert verdicts(ksweep) == ["ok", "wrong"]
    assert references(ksweep) == [("float64", True)] * 2
    assert ksweep.column("peak_bytes")[0] // 2**20 == peak
    assert ("[1023, 4095]" if kind == "elementwise" else "[4095]") in ksweep.column("evidence")[1]


def test_attention_is_cut_by_batch_and_head_where_its_reference_never_fits_whole(ksweep):
    shape = {"batch": 2, "heads": 16, "tokens": 1024, "width": 8}  # Its scores take 128 MiB.
    axes = {"impl": "right", "pass_": "fwd_bwd", "dtype": "float32"} | shape
    ksweep.run(f"{LARGE}:attention", *ONCE, *room(ksweep, 200), **axes)
    assert verdicts(ksweep) == ["ok"]
    assert references(ksweep) == [("float64", True)]
    assert ksweep.column("reference_slices")[0] > 2
    assert "cannot run whole" in str(ksweep.column("remarks"))


def test_offsets_that_wrap_show_at_the_far_end(ksweep):
    ksweep.run(f"{LARGE}:row_sums", *ONCE, status=1, rows=2**11 + 2, offset_bits=23)
    assert verdicts(ksweep) == ["ok", "wrong"]
    assert re.search(r"at \[204[89]\]", ksweep.column("evidence")[1])


def test_weights_gradients_and_writes_are_put_together_from_slices(ksweep):
    code = """
@ksweep.scenario(impl=["right", "weight", "write"], pass_=["fwd_bwd"])
def mine(impl):
    model, other = torch.nn.Linear(8, 1), torch.nn.Linear(8, 1)
    other.load_state_dict(model.state_dict())
    if impl == "weight":
        other.weight.register_hook(lambda gradient: gradient * 1.05)
    def run(x, counts):
        counts[: -1 if impl == "write" else None] += 1
        return other(x)
    class Reference(torch.nn.Sequential):
        def forward(self, x, counts):
            counts += 1
            return super().forward(x)
    inputs = torch.randn(2**17, 8), torch.randint(9, (2**17,))
    return ksweep.Workload(run, inputs, Reference(model), in_place=True)
"""
    ksweep.run(script(ksweep, code), *ONCE, status=1)
    assert verdicts(ksweep) == ["ok", "wrong", "wrong"]
    assert references(ksweep) == [("float64", True)] * 3
    assert "weight" in ksweep.column("evidence")[1]
    assert "input 1" in ksweep.column("evidence")[2]


@pytest.mark.parametrize(
    ("coupled", "whole_fits"),
    [
        ("x * (1000 / x.norm()).clamp_max(1)", False),
        ("x / 2 if x.norm() > 1000 else x.clone()", False),
        ("torch.cat([x[:1000], 2 * x[1000:]])", True),
    ],
)
def test_slices_are_not_used_where_only_the_whole_couples_them(ksweep, coupled, whole_fits):
    code = f"""
def _coupled(x): return {coupled}
def _reference(x):
    if len(x) == 1100 and not {whole_fits}: raise MemoryError
    return _coupled(x)
@ksweep.scenario(impl=["right", "uncoupled"])
def mine(impl):
    run = _coupled if impl == "right" else torch.clone
    return ksweep.Workload(run, (torch.randn(1100, 1024),), _reference)
"""
    ksweep.run(script(ksweep, code), *ONCE, status=int(whole_fits))
    assert ksweep.column("checked") == [whole_fits] * 2
    assert ksweep.column("outcome") == ["ok", "wrong" if whole_fits else "ok"]


NARROW = """
@ksweep.scenario(impl=["right", "near", "far"])
def mine(impl, most, dtype=torch.float32):
    def reference(x):
        if x.itemsize > most: raise MemoryError
        return x.cumsum(0)
    def run(x):
        y = x.cumsum(0)
        y[-1] += {"right": 0, "near": 5e-3, "far": 0.5}[impl] * y.abs().max()
        return y
    return ksweep.Workload(run, (torch.randn(64, dtype=dtype),), reference)
"""


def test_a_reference_steps_down_as_far_as_it_must(ksweep):
    ksweep.run(script(ksweep, NARROW), status=1, impl="right,far", most="8,4,2,1", dtype="bfloat16")
    cases = {(case["case"]["impl"], case["case"]["most"]): case for case in ksweep.cases()}
    for most, dtype in ((8, "float64"), (4, "float32"), (2, "bfloat16")):
        right, far = cases["right", most], cases["far", most]
        assert (right["checked"], far["outcome"], right["reference_dtype"]) == (
            True,
            "wrong",
            dtype,
        )
        assert (f"ran in {dtype}, since float64 does not fit" in str(right["remarks"])) == (
            most < 8
        )
    assert "its reference does not fit" in cases["far", 1]["evidence"]


def test_a_reference_in_its_own_dtype_does_not_accuse_what_it_could_have_caused(ksweep):
    ksweep.run(script(ksweep, NARROW), status=1, impl="near", most="8,4", dtype="float32")
    by_most = {case["case"]["most"]: case for case in ksweep.cases()}
    assert (by_most[8]["outcome"], by_most[4]["outcome"]) == ("wrong", "ok")
    assert "the error may be the reference's" in by_most[4]["evidence"]


def test_a_reference_that_is_slow_in_float64_or_dies_on_a_slice_is_tried_without_that(ksweep):
    code = """
def mine(fault):
    def reference(x):
        if fault == "slow" and x.dtype == torch.float64: time.sleep(60)
        if fault == "crash" and x.shape != (1100, 1024): os.abort()
        return -x
    rows = 1100 if fault == "crash" else 1
    return ksweep.Workload(lambda x: -x, (torch.randn(rows, 1024),), reference)
"""
    ksweep.run(script(ksweep, code), *ONCE, "--check-timeout", "3s", fault="slow,crash")
    assert verdicts(ksweep) == ["ok", "ok"]
    assert references(ksweep) == [("float32", False), ("float64", False)]


def test_a_model_that_cannot_be_built_twice_is_its_own_source(ksweep):
    code = """
built = []
def mine(gain):
    if built: raise MemoryError
    built.append(model := torch.nn.Linear(8, 8))
    return ksweep.Workload(lambda x: gain * model(x), (torch.randn(4, 8),), model)
"""
    ksweep.run(script(ksweep, code), "--isolate", status=1, gain="1,2")
    assert verdicts(ksweep) == ["ok", "wrong"]
    assert "do not fit in memory" in str(ksweep.column("remarks")[0])


def test_either_gradient_is_right_at_an_exact_zero(ksweep):
    code = """
@ksweep.scenario(pass_=["fwd_bwd"])
def mine(every):
    x = torch.randn(4096)
    x[::every] = 0
    return ksweep.Workload(torch.relu, (x,), lambda x: x.clamp_min(0))
"""
    ksweep.run(script(ksweep, code), status=1, every="2,1000")
    assert verdicts(ksweep) == ["wrong", "ok"]


@pytest.mark.parametrize(
    ("flags", "pass_", "mib"), [((), "fwd_bwd", 100), (("--check", "strict"), "fwd", 60)]
)
def test_a_check_never_makes_a_case_that_fits_an_oom(ksweep, flags, pass_, mib):
    code = """
def mine():
    def spread(x): return x.expand(2**24).clone()
    return ksweep.Workload(lambda x: spread(x), (torch.randn(1),), spread, loss=torch.sum)
def strict():
    return ksweep.Workload(lambda x: x.sum(), (torch.randn(10 * 2**20),), torch.sum)
"""
    name = "strict" if flags else "mine"
    ksweep.run(f"{script(ksweep, code)}:{name}", *ONCE, *flags, *room(ksweep, mib), pass_=pass_)
    assert ksweep.column("outcome") == ["ok"]


TUNED = """
def mine(n, block):
    def reference(x):
        with open("calls", "a") as calls: calls.write(f"{n} ")
        if n == 3: raise MemoryError
        return x * FACTOR
    return ksweep.Workload(lambda x: x * 1, (torch.randn(n, 1),), reference)
"""


def tune(ksweep, code, status=0, **axes):
    flags = ("--over", "block", "--replicates", 2, "--max-replicates", 2)
    return ksweep(
        "tune", *ksweep.arguments(script(ksweep, code), *flags, **axes)[1:], status=status
    )


def test_a_tuning_calls_the_reference_once_for_each_shape_and_set_of_values(ksweep):
    tune(ksweep, TUNED.replace("FACTOR", "1"), n="32,64", block="1..4")
    assert sorted((ksweep.directory / "calls").read_text().split()) == ["32", "32", "64", "64"]
    assert sum(record["checked"] for record in ksweep.timed()) >= 8


def test_candidates_whose_references_differ_do_not_share_an_answer(ksweep):
    # The baseline is always checked, and the other candidate is the faster.
    code = TUNED.replace("FACTOR", "block").replace(
        "x * 1", "time.sleep(0.001 * (block == 1)) or x * 1"
    )
    tune(ksweep, code.replace("x * 1", "x * 2"), n=32, block="1,2")
    outcomes = {record["case"]["block"]: record["outcome"] for record in ksweep.timed()}
    assert outcomes == {1: "wrong", 2: "ok"}


def test_a_tuning_says_why_it_cannot_check_a_shape_and_gives_it_up(ksweep):
    table = tune(ksweep, TUNED.replace("FACTOR", "1"), status=1, n="3,32", block="1..8").stdout
    assert re.search(
        r"\n *3 .*no candidate could be checked: .*does not fit.*a leaner reference", table
    )
    checks = [r for r in ksweep.timed() if r["case"]["n"] == 3 and r["tuning_stage"] == "check"]
    assert len(checks) == 3
