"""Scripts on a GPU."""

from scripts import ran, run_script

HEAD = """
import torch
from torch.utils.benchmark import Timer
from triton.testing import do_bench, do_bench_cudagraph
x = torch.randn(256, 256, device="cuda", dtype=torch.bfloat16, requires_grad=True)
"""


def test_each_timer_has_its_method_and_arms_are_compared(ksweep):
    text = """
cold = do_bench(lambda: x.exp().sum().backward(), grad_to_none=[x])
off = do_bench(lambda: (1.05 * x.exp()).sum().backward(), grad_to_none=[x])
x = x.detach()
graph = do_bench_cudagraph(lambda: x * 2)
waits = do_bench_cudagraph(lambda: x + x + 0 * x.sum().item())
timer = Timer("x + x", globals={"x": x}).blocked_autorange()
assert cold > 0 and graph > 0 and waits > 0 and timer.median > 0
"""
    assert "caches" not in run_script(ksweep, HEAD + text).stdout
    cases = ran(ksweep)
    methods = ["cuda_blocked_cold"] * 2 + ["cuda_graph", "cuda_events", "cuda_events"]
    assert [case["method"] for case in cases] == methods
    assert ["differs" in case["doubts"] for case in cases] == [True, True, False, False, False]
    assert [case["checked"] for case in cases] == [False, False, True, True, True]


def test_tensors_on_another_device_than_the_runs(ksweep):
    text = (
        HEAD + "y = torch.randn(64)\non_gpu = do_bench(lambda: x.exp())\non_cpu = do_bench(y.exp)\n"
    )
    run_script(ksweep, text)
    cases = ran(ksweep)
    assert ["on the CPU" in case["doubts"] for case in cases] == [False, True]
    assert cases[1]["method"] == "cuda_events_cold"
    ksweep.device = "cpu"
    run_script(ksweep.anew(), text, status=1)
    assert [case["evidence"].partition(";")[0] for case in ran(ksweep)] == [
        "its tensors are on cuda:0, and the run is on cpu",
        "no other plain PyTorch arm has the same inputs and output shapes",
    ]
