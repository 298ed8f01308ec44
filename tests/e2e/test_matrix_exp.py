"""ksweep::matrix_exp as PyTorch's users meet it, on the GPU if there is one."""

import copy
import math
import re

import pytest
import torch
from ksweep import matrix_exp
from orthogonal_layers import assert_train_alike
from product import HAS_CUDA, ROOT
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, parametrize
from torch.testing import assert_close

DEVICE = "cuda" if HAS_CUDA and torch.cuda.is_available() else "cpu"
#: The numbers of the paths in kernels/matrix_exp/problem.h.
PATHS = (0, 1, 2, 3) if DEVICE == "cpu" else (0, 3, 5)
DTYPES = (torch.float32, torch.float64)


def matrices(*shape, dtype=torch.float64):
    torch.manual_seed(0)
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def by_path(path, stages=0):
    matrix_exp(torch.eye(2))  # Which registers the operators.
    return lambda a: torch.ops.ksweep._matrix_exp_forward(a, stages, path)[0]


def with_gradient(function, a, seed):
    a = a.clone().requires_grad_()
    result = function(a)
    return result.detach(), torch.autograd.grad(result, a, seed)[0]


def scipys(a, seed):
    linalg = pytest.importorskip("scipy.linalg")
    pairs = list(zip(a.double().cpu().numpy(), seed.double().cpu().numpy(), strict=True))
    results = [linalg.expm(one) for one, _ in pairs]
    gradients = [linalg.expm_frechet(one.T, g, compute_expm=False) for one, g in pairs]
    return [torch.stack(list(map(torch.tensor, part))).to(DEVICE) for part in (results, gradients)]


def exact(a, seed):
    """Of one matrix, in 60 digits."""
    d, mpmath = a.size(-1), pytest.importorskip("mpmath")
    whole = torch.block_diag(a[0].mT, a[0].mT)
    whole[:d, d:] = seed[0]
    with mpmath.workdps(60):
        rows = mpmath.expm(mpmath.matrix(whole.tolist())).tolist()
    found = torch.tensor([[list(map(float, row)) for row in rows]], dtype=torch.float64).to(DEVICE)
    return found[:, :d, :d].mT, found[:, :d, d:]


def errors(found, wanted):
    """Of the result and of the gradient, each the worst of any matrix, over its largest element."""
    pairs = zip(found, wanted, strict=True)
    return [((a - b).abs().amax((1, 2)) / b.abs().amax((1, 2))).max().item() for a, b in pairs]


#: With the roundings that each may lose, by its condition.
HARD = {
    "the hump of Moler and Van Loan": ([[-49, 24], [-64, 31]], 2000),
    "nearly defective": ([[1 + 2**-17, 1], [0, 1 - 2**-17]], 4),
    "nilpotent": (torch.diag(torch.full((5,), 6.0), 1).tolist(), 8),
    "one huge corner": ([[1, 2**20], [0, -1]], 200),
    "decaying": ([[-60, 1, 0], [0, -61, 3], [0.5, 0, -59]], 100),
    "a rotation": ([[0, -100], [100, 0]], 400),
    "zero": ([[0, 0], [0, 0]], 1),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", HARD)
def test_it_agrees_with_scipy_on_hard_matrices(name, dtype):
    rows, roundings = HARD[name]
    a = torch.tensor([rows], dtype=dtype, device=DEVICE)
    seed = matrices(*a.shape, dtype=dtype)
    for path in PATHS:
        found = with_gradient(by_path(path), a, seed)
        allowed = roundings * torch.finfo(dtype).eps
        assert max(errors(found, exact(a, seed))) <= allowed
        assert max(errors(found, scipys(a, seed))) <= allowed + 1e-10  # SciPy's own error.


@pytest.mark.parametrize(("b", "d"), [(1, 2), (9, 3), (9, 7), (3, 20), (2, 67)])
def test_it_is_no_worse_than_aten_at_any_scale_of_the_gradient(b, d):
    lower = matrices(b, d, d, dtype=torch.float32).tril(-1)
    a = lower - lower.mT
    for scale in (1e-20, 1, 1e3, 1e20):
        seed = scale * matrices(b, d, d, dtype=torch.float32).cos()
        ours = errors(with_gradient(matrix_exp, a, seed), scipys(a, seed))
        atens = errors(with_gradient(torch.matrix_exp, a, seed / scale), scipys(a, seed / scale))
        assert all(own <= max(other, 2**-22) for own, other in zip(ours, atens, strict=True))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_norms_from_zero_to_overflow_share_a_batch(path, dtype):
    info = torch.finfo(dtype)
    rates = torch.tensor([0, info.tiny, 1e-20, 1, 30, 1e10, 1e30, info.max], dtype=dtype)
    a = torch.zeros(len(rates) + 2, 3, 3, dtype=dtype)
    a[:-2, :2, :2] = rates[:, None, None] * torch.tensor([[-1, 1], [0, 0]])
    a[:, 2, 2] = -1  # A slow decay beside any fast one.
    a[-2, 0, 1], a[-1, 1, 0] = math.nan, math.inf
    wanted = torch.zeros_like(a[:-2])
    wanted[:, 0, 0], wanted[:, 0, 1] = (-rates).exp(), -(-rates).expm1()
    wanted[:, 1, 1], wanted[:, 2, 2] = 1, math.exp(-1)
    result, gradient = (
        t.cpu() for t in with_gradient(by_path(path), a.to(DEVICE), torch.ones_like(a).to(DEVICE))
    )
    # The condition number of exp(-30) is 30.
    assert_close(result[:-2], wanted, rtol=4 * 30 * info.eps, atol=0)
    assert gradient[:-2].isfinite().all()
    assert not result[-2:].isfinite().all(2).all(1).any()
    assert not matrix_exp(torch.full((2, 2), 1000.0, dtype=dtype, device=DEVICE)).isfinite().any()


@pytest.mark.parametrize("path", PATHS)
def test_the_far_states_of_a_markov_chain_keep_their_probabilities(path):
    """A chain that only moves on is in state k with Poisson's probability of k."""
    states, rate = torch.arange(19.0, dtype=torch.float64, device=DEVICE), 0.1
    chain = rate * (torch.ones_like(states)[1:].diag(1) - torch.ones_like(states).diag())
    poisson = (states * math.log(rate) - rate - (states + 1).lgamma()).exp()
    assert_close(by_path(path)(chain[None].float())[0, 0].double(), poisson, rtol=2e-3, atol=0)


@pytest.mark.parametrize("stages", [0, 2, 10])
def test_backward_takes_the_stages_that_another_path_saved(stages):
    a = matrices(3, 9, 9) * torch.tensor([0.01, 1, 3], device=DEVICE)[:, None, None]
    seed, paths = a.cos(), [path for path in PATHS if path in (2, 3)]
    by_path(0)
    # SciPy's own error on the largest of these matrices is about the tolerance.
    each = [exact(a[i : i + 1], seed[i : i + 1]) for i in range(len(a))]
    expected = [torch.cat(part) for part in zip(*each, strict=True)]
    for first, second in zip(paths, reversed(paths), strict=True):
        result, saved = torch.ops.ksweep._matrix_exp_forward(a, stages, first)
        gradient = torch.ops.ksweep._matrix_exp_backward(seed, a, saved, stages, second)
        assert max(errors((result, gradient), expected)) < 1e-13


@pytest.mark.parametrize(
    "shape", [(3, 3), (2, 1, 1), (2, 3, 5, 5), (0, 4, 4), (2, 0, 0), (1, 66, 66)]
)
def test_it_takes_any_batch_and_any_strides(shape):
    wide = matrices(*shape, 2) / 4
    for a in (wide[..., 0], wide[..., 1].mT, wide[..., :1, :, 0].expand(shape)):
        assert_close(
            with_gradient(matrix_exp, a, a.cos().mT), with_gradient(torch.matrix_exp, a, a.cos().mT)
        )
    torch.library.opcheck(
        torch.ops.ksweep.matrix_exp.default, (wide[..., 0].clone().requires_grad_(),)
    )
    assert matrix_exp(a.to("meta")).shape == shape


def test_every_kind_of_derivative_is_right():
    a = matrices(2, 3, 3).requires_grad_()
    forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
    assert torch.autograd.gradcheck(matrix_exp, a, **forward, fast_mode=True)
    assert torch.autograd.gradgradcheck(matrix_exp, a, check_fwd_over_rev=True, fast_mode=True)
    seed = 1e200 * a.detach().cos()
    assert_close(
        *(torch.autograd.grad(matrix_exp(a), a, seed, create_graph=c) for c in (True, False))
    )


def test_transforms_are_as_accurate_as_plain_calls():
    a = matrices(2, 2, 2)
    a[1] = torch.tensor([-1e20, -1]).diag()
    seed = 1e20 * a.cos()
    result, gradient = with_gradient(matrix_exp, a, seed)
    assert_close(torch.vmap(matrix_exp, 2)(a.movedim(0, 2)), result)
    assert_close(torch.func.vjp(matrix_exp, a)[1](seed)[0], gradient)
    assert_close(torch.func.jvp(matrix_exp, (a.mT,), (seed,))[1], gradient)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(a.mT.clone().requires_grad_(), seed)
        assert_close(forward_ad.unpack_dual(matrix_exp(dual)).tangent, gradient)
    hessians = (
        torch.func.hessian(lambda x, f=f: f(x).sin().sum())(a[0])
        for f in (matrix_exp, torch.matrix_exp)
    )
    assert_close(*hessians)


def test_transforms_the_compiler_and_autocast_take_it():
    a = matrices(3, 4, 4)
    assert_close(torch.vmap(matrix_exp)(a), matrix_exp(a))
    assert_close(torch.func.jacrev(matrix_exp)(a), torch.func.jacrev(torch.matrix_exp)(a))
    compiled = torch.compile(matrix_exp, backend="aot_eager", fullgraph=True)
    for one in (a, matrices(2, 70, 70) / 8):  # The second makes its sizes symbolic.
        assert_close(with_gradient(compiled, one, one), with_gradient(matrix_exp, one, one))
    with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16):
        assert_close(by_path(3)(a.float()), torch.matrix_exp(a).float())


def test_bad_arguments_are_refused():
    for a, message in ((torch.ones(2, 3), "d x d"), (torch.ones(2, 2).half(), "must be float32")):
        with pytest.raises(RuntimeError, match=message):
            matrix_exp(a.to(DEVICE))
    a = matrices(1, 3, 3)
    with pytest.raises(RuntimeError, match="those of the forward call"):
        torch.ops.ksweep._matrix_exp_backward(a, a, a, 10, 0)


def test_the_manuals_parametrization_trains_as_pytorchs_does():
    names = {}
    page = (ROOT / "docs/reference/matrix-exp.md").read_text()
    exec(re.search(r"(?s)# exponential\.py\n(.*?)```", page)[1], names)
    torch.manual_seed(0)
    theirs = torch.nn.Linear(6, 6, device=DEVICE, dtype=torch.float64)
    ours, x = copy.deepcopy(theirs), matrices(5, 6)
    parametrize.register_parametrization(ours, "weight", names["Exponential"]())
    parametrizations.orthogonal(theirs)
    ours.load_state_dict(theirs.state_dict())
    assert_train_alike(ours, theirs, x)
