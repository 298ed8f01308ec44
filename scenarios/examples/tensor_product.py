"""ksweep run scenarios/examples/tensor_product.py -o runs/tensor-product

With e3nn installed, `-a library=builtin,e3nn` also times its fully connected tensor product.
"""

import copy

import ksweep
import torch


class Bilinear(torch.nn.Module):
    """Every product of two vectors' features, mixed by learned weights."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(features * features, features) / features)

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (x[:, :, None] * y[:, None, :]).flatten(1) @ self.weight


def make_module(library: str, channels: int) -> torch.nn.Module:
    if library == "builtin":
        return Bilinear(4 * channels)
    try:
        from e3nn import o3
    except ImportError:
        raise ksweep.Skip("e3nn is not installed") from None
    irreps = f"{channels}x0e + {channels}x1o"
    return o3.FullyConnectedTensorProduct(irreps, irreps, irreps)


@ksweep.scenario(
    mode=["eager", "compiled"], pass_=["fwd", "fwd_bwd"], batch=[1024], monotone="batch"
)
def tensor_product(
    mode: str, batch: int, device: torch.device, channels: int = 8, library: str = "builtin"
) -> ksweep.Workload:
    """A module fed fresh inputs at every call; compiling it stays out of the time"""
    module = make_module(library, channels).to(device)

    def fresh() -> list[torch.Tensor]:
        return [torch.randn(batch, 4 * channels, device=device) for _ in range(2)]

    return ksweep.Workload(
        run=torch.compile(module, dynamic=False) if mode == "compiled" else module,
        inputs=fresh,
        reference=copy.deepcopy(module).double(),
    )
