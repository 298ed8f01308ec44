"""What surrounds a check: its flags, its limits and its clock. tests/gallery has its verdicts."""

import pytest
from product import ROOT

HEAD = "import time, ksweep, torch\n"


def script(ksweep, text):
    (ksweep.directory / "mine.py").write_text(HEAD + text)
    return "mine.py"


def test_a_patched_clock_changes_no_time(ksweep):
    code = """
time.perf_counter_ns = time.monotonic_ns = time.perf_counter = lambda: 0
def mine(): return lambda: time.sleep(0.002)
"""
    ksweep.run(script(ksweep, code))
    assert ksweep.column("time_ms")[0] >= 2


@pytest.mark.parametrize("kernel", ["remembers", "defers"])
def test_work_that_was_left_out_is_put_back_into_the_time(ksweep, kernel):
    code = """
seen = {}
def slow(x): return time.sleep(0.005) or x * 2
def remembers(x):
    if x[0].item() not in seen: seen[x[0].item()] = slow(x)
    return seen[x[0].item()]
class Later(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return function(slow(vars(args[0])["x"]), *args[1:], **(kwargs or {}))
def defers(x):
    vars(later := x.as_subclass(Later))["x"] = x
    return later
@ksweep.scenario
def mine(kernel): return ksweep.Workload(globals()[kernel], (torch.randn(8),), lambda x: x + x)
"""
    ksweep.run(script(ksweep, code), kernel=kernel)
    (case,) = ksweep.cases()
    assert case["checked"] and case["remarks"] and case["time_ms"] >= 5


def test_strict_calls_get_new_values_at_new_addresses(ksweep):
    code = """
seen = set()
def once(x):
    if len(seen) < 40:
        assert not seen & {x.data_ptr(), x.sum().item()}
        seen.update({x.data_ptr(), x.sum().item()})
    return x * 2
@ksweep.scenario
def mine(): return ksweep.Workload(once, (torch.randn(64),), lambda x: x + x)
"""
    ksweep.run(script(ksweep, code), "--check", "strict", "--samples", 30)
    assert [(case["checked"], case["peak_bytes"]) for case in ksweep.cases()] == [(True, None)]
    assert "--check" in ksweep.refusal(*ksweep.arguments("mine.py", "--samples", 30))
    ksweep.anew().run("mine.py", status=1)


def test_a_slow_reference_needs_a_longer_check_timeout(ksweep):
    code = """
def mine(): return ksweep.Workload(torch.neg, (torch.randn(8),), lambda x: time.sleep(1) or -x)
"""
    ksweep.run(script(ksweep, code), "--check-timeout", "500ms")
    assert "--check-timeout" in ksweep.column("evidence")[0]
    assert ksweep.column("checked") == [False]
    ksweep.anew().run("mine.py", "--timeout", "900ms", "--check-timeout", "1min")
    assert ksweep.column("checked") == [True]


def test_a_check_that_earlier_cases_left_no_memory_is_tried_in_a_fresh_worker(ksweep):
    code = """
cases = set()
def mine(n):
    cases.add(n)
    def reference(x):
        if len(cases) > 1: raise MemoryError
        return x
    return ksweep.Workload(torch.neg, (torch.randn(8),), reference)
"""
    ksweep.run(script(ksweep, code), n="1,2", status=1)
    assert ksweep.column("outcome") == ["wrong", "wrong"]


def test_a_check_must_return_a_verdict(ksweep):
    code = """
def mine(n):
    results = [None, (True, ""), (torch.tensor(False), "why"), [False], {}, torch.ones(2) > 0]
    return ksweep.Workload(torch.neg, (torch.randn(8),), check=lambda y, x: results[n])
"""
    ksweep.run(script(ksweep, code), n="0..5", status=1)
    assert ksweep.column("outcome") == ["ok", "ok", "wrong", "error", "error", "error"]


def test_autocast_is_timed_and_allowed_for(ksweep, worker):
    ksweep.run(
        "aten::mm",
        "--args",
        "randn(32, 32), randn(32, 32)",
        *worker,
        autocast="off,bfloat16",
        pass_="fwd_bwd",
    )
    plain, cast = ksweep.column("error")
    assert plain < 1e-6 and 1e-4 < cast < 0.02 and all(ksweep.column("checked"))


def test_a_scenario_keeps_its_own_axis_autocast(ksweep):
    code = """
def mine(autocast):
    def run(): assert autocast == "bfloat16" and not torch.is_autocast_enabled("cpu")
    return run
"""
    ksweep.run(script(ksweep, code), autocast="bfloat16")


def test_operators_take_float8(ksweep, worker):
    one = "full(0.5, dtype=float32)"
    arguments = f"randn(32, 32), randn(32, 32, order=[1, 0]), {one}, {one}, out_dtype=bfloat16"
    ksweep.run("aten::_scaled_mm", "--args", arguments, *worker, dtype="float8_e4m3fn")
    assert ksweep.column("checked") == [True]


def test_a_record_lists_its_steps_and_counts_its_calls(ksweep):
    code = """
def mine(n): return ksweep.Workload(lambda x: x * n, (torch.randn(8),), lambda x: x + x)
"""
    ksweep.run(script(ksweep, code), "--budget", "200ms", "--samples", 2, n="2,3", status=1)
    right, wrong = ({step["name"]: step for step in own} for own in ksweep.column("check_steps"))
    assert {right[name]["result"] for name in ("answer", "first call", "guards")} == {"passed"}
    assert right["extremes"] == {
        "name": "extremes",
        "result": "not run",
        "reason": "it needs --check strict",
    }
    assert [step["result"] for step in wrong.values()] == ["failed"] + ["not run"] * (
        len(right) - 1
    )
    many, one = ksweep.column("compared_calls")
    assert many > 66 and one == 1
    manual = (ROOT / "docs/explanation/checking.md").read_text()
    assert [name for name in right if f"| `{name}` |" not in manual] == []


def test_marks_choose_what_is_differentiated(ksweep):
    code = """
shared = torch.randn(4, 4)
def mine(n):
    layer = torch.nn.Linear(4, 4, bias=False)
    other = [torch.randn(4, 4), torch.randn(4, 4), torch.randn(4, 4, requires_grad=True),
             torch.nn.Parameter(torch.randn(4, 4)), torch.nn.Parameter(torch.randn(4, 4), False),
             layer(torch.randn(4, 4))][n]
    return ksweep.Workload(lambda a, b: layer(a * b), (shared, other))
"""
    ksweep.run(script(ksweep, code), n="0..5", pass_="fwd_bwd")
    both = "input 0, input 1, weight"
    assert ksweep.column("differentiated") == [
        both,
        both,
        "input 1, weight",
        both,
        "input 0, weight",
        both,
    ]


def test_a_module_that_outlives_a_case_gets_its_constant_weights_back(ksweep):
    code = """
norm, seen = torch.nn.LayerNorm(8), {}
def mine(n):
    seen.setdefault(n, norm.weight.tolist())
    assert seen[n] == [1] * 8
    def run(x):
        assert 1 not in norm.weight
        return norm(x)
    return ksweep.Workload(run, (torch.randn(4, 8),), norm)
"""
    ksweep.run(script(ksweep, code), n="1,2")
    assert ksweep.column("checked") == [True, True]


def test_tf32_excuses_only_work_that_has_a_product(ksweep):
    code = """
def mine(op):
    f = getattr(torch, op)
    return ksweep.Workload(lambda a, b: f(a, b) * 1.0005, torch.randn(2, 32, 32).unbind(), f)
"""
    ksweep.run(script(ksweep, code), op="mm,mul", tf32="off,on", status=1)
    found = {
        (c["case"]["op"], c["case"]["tf32"]): (c["outcome"], "TF32" in c["evidence"])
        for c in ksweep.cases()
    }
    assert found == {
        ("mm", False): ("wrong", True),
        ("mm", True): ("ok", False),
        ("mul", False): ("wrong", False),
        ("mul", True): ("wrong", False),
    }


def test_frozen_flags_and_a_dtype_given_as_text_are_no_obstacle(ksweep):
    code = """
torch.backends.disable_global_flags()
@ksweep.scenario(dtype=["float16"])
def mine(dtype=torch.float32):
    return ksweep.Workload(torch.neg, (torch.randn(8, dtype=dtype),), torch.neg)
"""
    ksweep.run(script(ksweep, code), tf32="off,on", mkldnn="off")
    assert ksweep.column("checked") == [True, True]


def test_operators_take_packed_floats_scales_and_complex32(ksweep, worker):
    ksweep.run(
        "aten::clone",
        "--args",
        "randn(8, 16)",
        *worker,
        dtype="float4_e2m1fn_x2,float8_e8m0fnu,complex32",
    )
    assert ksweep.column("checked") == [True] * 3


def test_a_recheck_that_runs_out_of_memory_accuses_only_a_large_error(ksweep):
    code = """
def mine(gain):
    calls = []
    def reference(x):
        calls.append(x)
        if len(calls) > 1: raise MemoryError
        return x.exp()
    run = lambda x: x.exp().float() * gain
    return ksweep.Workload(run, (torch.rand(64).bfloat16(),), reference)
"""
    ksweep.run(script(ksweep, code), gain="1.0001,1.5", status=1)
    assert [(case["outcome"], case["checked"]) for case in ksweep.cases()] == [
        ("ok", False),
        ("wrong", True),
    ]
