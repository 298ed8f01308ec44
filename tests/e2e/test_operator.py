"""ksweep::householder_product as PyTorch's users meet it, on the GPU if there is one."""

import copy
import os
import re
import subprocess
import sys
from functools import partial

import pytest
import torch
from ksweep import householder_product
from orthogonal_layers import assert_train_alike
from product import HAS_CUDA, ROOT
from torch.nn.utils import parametrizations, parametrize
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


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("shape", [(5, 3), (2, 2, 4, 4), (0, 3, 2), (3, 0)])
def test_without_tau_it_is_orthonormal_and_has_every_derivative(shape, dtype):
    a, _ = arguments(*shape, dtype=dtype)
    q = householder_product(a)
    assert_close(q, aten(a, (2 / (1 + a.tril(-1).abs().square().sum(-2))).to(dtype)))
    assert_close(q.mH @ q, torch.eye(shape[-1]).to(q).expand(*shape[:-2], -1, -1))
    assert torch.autograd.gradcheck(householder_product, a, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(householder_product, a, fast_mode=True)


def test_without_tau_transforms_and_the_compiler_take_it():
    a, _ = arguments(3, 5, 4)
    q = householder_product(a)
    torch.library.opcheck(torch.ops.ksweep.householder_product.default, (a,))
    assert_close(torch.vmap(householder_product)(a), q)
    compiled = torch.compile(householder_product, backend="aot_eager", fullgraph=True)
    assert_close(*(torch.autograd.grad(one, a, q.detach().cos()) for one in (compiled(a), q)))


@pytest.mark.parametrize("shape", [(9, 4), (6, 6), (3, 8)])
def test_the_manuals_parametrization_trains_as_pytorchs_does(shape):
    page = (ROOT / "docs/reference/householder.md").read_text()
    names = {}
    exec(re.search(r"(?s)# orthogonal\.py\n(.*?)```", page)[1], names)
    torch.manual_seed(0)
    theirs = torch.nn.Linear(*shape, device=DEVICE, dtype=torch.float64)
    ours, x = copy.deepcopy(theirs), torch.randn(5, shape[0]).to(theirs.bias)
    parametrize.register_parametrization(ours, "weight", names["Orthogonal"]())
    parametrizations.orthogonal(theirs, orthogonal_map="householder", use_trivialization=False)
    assert_close(ours.state_dict(), theirs.state_dict())
    start = ours.weight.detach()
    assert_train_alike(ours, theirs, x)
    ours.weight = start
    assert_close(ours.weight, start)


def test_autocast_rounds_no_transform_and_no_differentiable_gradient():
    a, _ = arguments(2, 40, 20, dtype=torch.float32)

    def loss(a):
        return householder_product(a).sin().sum()

    def results():
        (gradient,) = torch.autograd.grad(loss(a), a, create_graph=True)
        return torch.vmap(householder_product)(a), torch.func.grad(loss)(a), gradient

    with torch.autocast(DEVICE, torch.bfloat16):
        under_autocast = results()
    assert_close(under_autocast, results())


@pytest.mark.parametrize("shape", [(9, 5, 3), (1, 40, 6), (2, 70, 40)])
@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float32, 1e20), (torch.float32, 1e37), (torch.float64, 1e200)]
)
def test_huge_reflectors_give_the_right_frame_and_gradient(shape, dtype, size):
    a, _ = arguments(*shape)
    seed = a.detach().cos()
    # Past 1e15 the ones on the diagonal are lost in rounding, so a longer v changes nothing.
    sizes = torch.ones_like(a)
    sizes[0, :, ::2] = 1e15
    moderate = a * sizes
    wanted = aten(moderate, 2 / (1 + moderate.tril(-1).square().sum(-2)))
    sizes = sizes.masked_fill(sizes > 1, size)
    huge = (a * sizes).detach().to(dtype).requires_grad_()
    close = partial(assert_close, rtol=0, atol=1e-4 if dtype == torch.float32 else 1e-12)
    for product in (householder_product, torch.vmap(householder_product)):
        q = product(huge)
        close(q.double(), wanted)
        (gradient,) = torch.autograd.grad(q, huge, seed.to(dtype))
        close(gradient * sizes, torch.autograd.grad(wanted, a, seed, retain_graph=True)[0])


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
q = ksweep.householder_product(torch.randn(90, 70))
torch.testing.assert_close(q.T @ q, torch.eye(70))
"""
    env = os.environ | {"ATEN_CPU_CAPABILITY": "default", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
