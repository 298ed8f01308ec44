import ksweep
import torch


def checks(kind):
    x = torch.arange(1.0, 7.0).reshape(2, 3)
    layer = torch.nn.Linear(3, 3)

    def fail(y, x):
        raise AssertionError("too\nlarge")

    def skip(x):
        raise ksweep.Skip("no reference today")

    workload = ksweep.Workload
    return {
        "right": workload(torch.sin, (x,), torch.sin, metrics={"size": 6}, flops=6),
        "wrong": workload(torch.neg, (x,), torch.abs),
        "shape": workload(torch.t, (x,), torch.abs),
        "count": workload(lambda x: (x, x), (x,), torch.abs),
        "text": workload(lambda x: (x + 1, "a"), (x,), lambda x: (x + 1, "b")),
        "coarse": workload(torch.Tensor.half, (x,), torch.abs),
        "wide": workload(torch.sin, (x,), torch.sin, tolerance=0.5),
        "nan": workload(lambda x: (-x).sqrt(), (x,), lambda x: (-x).sqrt()),
        "random": workload(lambda x: x * torch.rand(3), (x,), lambda x: x * torch.rand(3)),
        "overwrites": workload(lambda x: x.detach().add_(1), (x,), lambda x: x + 1),
        "weights": workload(layer, (x,), layer),
        "returns_false": workload(torch.sin, (x,), check=lambda y, x: False),
        "asserts": workload(torch.sin, (x,), check=fail),
        "passes": workload(torch.sin, (x,), check=lambda y, x: None),
        "skips": workload(torch.sin, (x,), skip, metrics=lambda y: {"size": y.numel()}),
        "unchecked": workload(torch.sin, (x,)),
        "reserved": workload(torch.sin, (x,), metrics={"time_ms": 1}),
    }[kind]
