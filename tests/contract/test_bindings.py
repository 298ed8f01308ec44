"""An operator is called from Python through the function that users call, if that is the same."""

import pytest
import torch
from ksweep._worker.bindings import binding_of

aten, X = torch.ops.aten, torch.ones(2, 2)


@pytest.mark.parametrize(
    ("overload", "arguments", "keywords", "expected"),
    [
        (aten.add.Tensor, (X, X), {"alpha": 2}, torch.add),
        (aten.matmul.default, (X, X), {}, torch.matmul),
        (aten.gelu.default, (X,), {"approximate": "tanh"}, torch.nn.functional.gelu),
        (aten.linalg_inv.default, (X,), {}, torch.linalg.inv),
        (aten.mul_.Tensor, (X, X + 1), {}, torch.Tensor.mul_),
        (aten.mul.Scalar, (X, 3), {}, None),  # torch.mul would call mul.Tensor.
        (aten.kl_div.default, (X, X, 1), {}, torch.kl_div),
        (aten.kl_div.default, (X, X), {}, None),  # torch.kl_div has another default reduction.
        (aten.index.Tensor, (X, [X.long()]), {}, None),
        (torch.ops.prims.neg.default, (X,), {}, None),
    ],
)
def test_a_binding_is_used_only_if_it_reaches_the_same_operator(
    overload, arguments, keywords, expected
):
    assert binding_of(overload, arguments, keywords) is expected
    assert X.tolist() == [[1, 1], [1, 1]]
