"""Any operator, called from either language, on the same tensors."""

import pytest
from product import Product

PASSES = "fwd,bwd,fwd_bwd"
RIGHT = {
    "overload by name": ("aten::add.Tensor", "randn(n, 3), randn(3), alpha=2"),
    "scalar": ("aten::pow", "rand(n), 2.5"),
    "int for float": ("aten::leaky_relu", "randn(n, 4, order=[1, 0], steps=[2, 1]), 1"),
    "tensor list": ("aten::cat", "[randn(n, 2), randn(2 * n, 2)], 0"),
    "int list": ("aten::sum", "randn(n, 5, 7), dim=[0, -1], keepdim=True"),
    "repeated int": ("aten::avg_pool2d", "randn(1, 2, n, n), 2"),
    "text": ("aten::gelu", "randn(n), approximate='tanh'"),
    "dtype": ("aten::softmax", "randn(n, n), -1, dtype=float64"),
    "indices": ("aten::index", "randn(n, n), [None, randint(0, n, 5)]"),
    "several outputs": ("aten::topk", "randn(n, n), 3"),
    "constants": (
        "aten::batch_norm",
        "randn(n, 3), None, randn(3), zeros(3, requires_grad=False), "
        "ones(3, requires_grad=False), False, 0.1, 1e-5, False",
    ),
    "in place": ("aten::mul_", "randn(n, n, steps=[1, 2]), full(1000, n)"),
    "ill-conditioned": ("aten::linalg_solve", "rand(16 * n, 16 * n), randn(16 * n)"),
}


@pytest.mark.parametrize("kind", RIGHT)
def test_both_languages_check_every_pass(ksweep, worker, kind):
    name, arguments = RIGHT[kind]
    ksweep.run(name, "--args", arguments, *worker, n=8, pass_=PASSES, dtype="float32,float64")
    cases = ksweep.cases()
    assert [(c["outcome"], c["checked"]) for c in cases] == [("ok", True)] * 6, cases
    assert all(c["method"].endswith("_per_call") == (kind == "in place") for c in cases)


def test_every_dtype_is_checked(ksweep, worker):
    dtypes = "float16,bfloat16,int32,uint8,bool,complex64,complex128"
    ksweep.run(
        "aten::mul", "--args", "randn(9, 7), randn(7)", *worker, pass_="fwd,bwd", dtype=dtypes
    )
    outcomes = [(case["outcome"], case["checked"]) for case in ksweep.cases()]
    exact = [("skipped", False)] * 3
    assert outcomes == [("ok", True)] * 9 + exact + [("ok", True)] * 2


def test_answers_that_cannot_be_compared_are_not_accused(ksweep, worker):
    for name, arguments, reason in (
        ("aten::dropout", "randn(999), 0.1, True", "the reference is random"),
        ("aten::linalg_eigh", "randn(9, 9)", "not unique"),
        ("aten::eye", "9", "compared with itself"),
    ):
        ksweep.output = ksweep.directory / name[6:]
        ksweep.run(name, "--args", arguments, *worker)
        (case,) = ksweep.cases()
        assert (case["outcome"], case["checked"]) == ("ok", False)
        assert reason in case["evidence"]


def test_a_mismatch_lists_the_schemas_that_would_fit(ksweep, worker):
    def refusal(name, arguments):
        return ksweep.run(name, "--args", arguments, *worker, status=2).stderr

    listing = refusal("aten::add.Tensor", "randn(4), 2").splitlines()
    assert listing[0].endswith("does not take (Tensor, 2). These would:")
    assert listing[1:] == [
        "  aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor"
    ]
    assert "did you mean 'aten::softmax'?" in refusal("aten::sofmax", "randn(4), 0")
    assert "unknown operator" in refusal("aten::a.b:c", "randn(4)")
    assert not ksweep.output.exists()


def test_an_operator_that_throws_is_its_cases_error(ksweep):
    ksweep.run("aten::mm", "--args", "randn(2, 3), randn(k, 2)", k="2,3", status=1)
    assert ksweep.column("outcome") == ["error", "ok"]


def test_counts_become_rates_and_replay_finds_the_operator(ksweep):
    ksweep.run("matmul", m=8, k=4, n=2, pass_=PASSES)
    flops = [case["flops_per_s"] * case["time_ms"] / 1e3 for case in ksweep.cases()]
    assert flops == pytest.approx([128, 256, 384])
    assert "FLOP/s" in ksweep("replay", "run", "--case", "pass=bwd").stdout


def test_float64_matmul_allows_cancellation(tmp_path):
    product = Product(tmp_path)
    product.run("matmul", m=1, k="20000..20100", n=1, dtype="float32,float64")
    assert set(product.column("outcome")) == {"ok"}
