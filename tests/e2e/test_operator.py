"""ksweep::householder_product as PyTorch's users meet it, on the GPU if there is one."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from ksweep import householder_product
from product import HAS_CUDA
from torch.testing import assert_close

DEVICE = "cuda" if HAS_CUDA and torch.cuda.is_available() else "cpu"
aten = torch.linalg.householder_product


def arguments(*shape, k=None, dtype=torch.float64):
    torch.manual_seed(0)
    a = torch.randn(shape, dtype=dtype, device=DEVICE)
    tau = torch.rand(*shape[:-2], shape[-1] if k is None else k, dtype=dtype, device=DEVICE)
    return a.requires_grad_(), (tau / 4).requires_grad_()


def with_gradients(function, a, tau):
    q = function(a, tau)
    return q, torch.autograd.grad(q, (a, tau), a.detach().cos(), materialize_grads=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128])
def test_it_agrees_with_aten_on_pytorchs_own_samples(dtype):
    pytest.importorskip("expecttest", reason="PyTorch's OpInfo needs expecttest")
    from torch.testing._internal.opinfo.definitions.linalg import op_db

    (info,) = (info for info in op_db if info.name == "linalg.householder_product")
    samples = list(info.sample_inputs(DEVICE, dtype, requires_grad=True))
    assert len(samples) > 5
    for sample in samples:
        given = (sample.input, *sample.args)
        wide = [
            t.detach().to(torch.promote_types(dtype, torch.double)).requires_grad_() for t in given
        ]
        q, gradients = with_gradients(householder_product, *given)
        wanted, wanted_gradients = with_gradients(aten, *wide)
        for ours, theirs in zip((q, *gradients), (wanted, *wanted_gradients), strict=True):
            scale = theirs.abs().max().item() if theirs.numel() else 0
            allowed = scale * (1e-5 if dtype == torch.float32 else 1e-11)
            assert_close(ours, theirs, rtol=0, atol=allowed, check_dtype=False)


@pytest.mark.parametrize(("shape", "k"), [((5, 3), 3), ((9, 6, 4), 4), ((2, 3, 5, 4), 2)])
def test_opcheck(shape, k):
    a, tau = arguments(*shape, k=k)
    assert_close(householder_product(a, tau), aten(a, tau))
    torch.library.opcheck(torch.ops.ksweep.householder_product.default, (a, tau))
    meta = householder_product(a.to("meta"), tau.to("meta"))
    assert (meta.shape, meta.device.type) == (a.shape, "meta")


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_every_kind_of_derivative_is_right(dtype):
    def dependent(a):
        return householder_product(a, 2 / (1 + a.tril(-1).square().sum(-2)))

    a, tau = arguments(2, 4, 3, k=2, dtype=dtype)
    assert torch.autograd.gradcheck(householder_product, (a, tau), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(householder_product, (a, tau), check_fwd_over_rev=True)
    first = [
        torch.autograd.grad(dependent(a), a, a.detach(), create_graph=c) for c in (True, False)
    ]
    assert_close(*first)
    assert torch.autograd.gradgradcheck(dependent, a)


def test_transforms_and_the_compiler_take_it():
    a, tau = arguments(3, 5, 4)
    assert_close(torch.vmap(householder_product)(a, tau), aten(a, tau))
    assert_close(torch.func.jacrev(householder_product)(a, tau), torch.func.jacrev(aten)(a, tau))
    compiled = torch.compile(householder_product, backend="aot_eager", fullgraph=True)
    assert_close(with_gradients(compiled, a, tau), with_gradients(aten, a, tau))
    with torch.inference_mode():
        assert_close(householder_product(a, tau), aten(a, tau))
    with torch.autocast(DEVICE, torch.bfloat16):
        assert_close(householder_product(a.float(), tau.float()), aten(a, tau).float())


def test_bad_arguments_are_refused():
    ones = partial(torch.ones, device=DEVICE)
    for a, tau, message in (
        (ones(2, 3), ones(3), "r <= d"),
        (ones(2, 3, 2), ones(3, 2), "tau must be"),
        (ones(3, 2).half(), ones(2).half(), "must be float32"),
        (ones(3, 2), ones(2).double(), "the dtype and the device"),
    ):
        with pytest.raises(RuntimeError, match=message):
            householder_product(a, tau)


def test_the_portable_path_runs_where_pytorch_is_told_to_use_it():
    script = """
import ksweep, torch
a, tau = torch.randn(9, 20, 7), torch.rand(9, 7) / 9
torch.testing.assert_close(ksweep.householder_product(a, tau), torch.orgqr(a, tau))
"""
    env = os.environ | {"ATEN_CPU_CAPABILITY": "default", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
