"""Capture, rotation and --swap on a GPU."""

from product import ROOT

MODELS = f"{ROOT}/tests/support/small_models.py"


def test_a_capture_keeps_each_tensors_device_and_totals_the_host(ksweep):
    ksweep.write(
        "step.py",
        f"""
import runpy, torch
torch.set_float32_matmul_precision("high")
step = runpy.run_path("{MODELS}")["step"]
""",
    )
    flags = ["-a", "recomputes=reentrant", "--device", "cuda"]
    ksweep("capture", "step.py:step", *flags, "-o", "m.ops")
    lines = (ksweep.directory / "m.ops").read_text().splitlines()
    assert any(
        "_to_copy(randn(8, 16, device='cpu'), dtype=float32, device='cuda')" in one for one in lines
    )
    (backward,) = (line for line in lines if "silu_backward" in line)
    assert backward.endswith("phase=backward module=Sequential/Block/MLP")

    shown = ksweep.run("m.ops", op="_local_scalar_dense,_to_copy,t,silu").stdout
    cases = {case["case"]["op"]: case for case in ksweep.cases()}
    assert "gives the GPU nothing to do" in cases["aten::_local_scalar_dense"]["remarks"][0]
    assert cases["aten::_to_copy"]["checked"]
    assert "TF32 in cuBLAS and cuDNN" in shown
    assert "This model is launch-bound" in shown


def test_inputs_rotate_in_a_graph_and_stay_out_of_the_peak(ksweep):
    for method, name in (("graph", "cuda_graph"), ("auto", "cuda_blocked")):
        flags = ["--args", "randn(n)", "--method", method]
        ksweep.anew().run("aten::tanh", *flags, n=2**20, cache="warm,rotated")
        warm, rotated = ksweep.cases()
        assert (warm["method"], rotated["method"]) == (name, f"{name}_rotated")
        assert rotated["peak_bytes"] == warm["peak_bytes"]
        assert rotated["checked"]


def test_a_swap_reaches_the_backward_pass(ksweep):
    ksweep.write("right.py", "def silu(x): return x * x.sigmoid()")
    ksweep.write("bad.py", "def silu_backward(grad, x): return grad * x.sigmoid()")
    flags = ["--swap=right=right.py", "--swap=bad=bad.py"]
    ksweep.run(f"{MODELS}:module", *flags, pass_="fwd_bwd", impl="right,bad", status=1)
    right, bad = ksweep.cases()
    assert right["checked"]
    assert bad["evidence"].startswith("silu_backward went wrong first")
