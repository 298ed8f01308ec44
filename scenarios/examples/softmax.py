"""ksweep run scenarios/examples/softmax.py -o runs/softmax"""

import ksweep
import torch


def by_hand(x: torch.Tensor) -> torch.Tensor:
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


@ksweep.scenario(impl=["by_hand", "torch"], n=[1024, 65536], monotone="n")
def softmax(n: int, device: torch.device, dtype: torch.dtype = torch.float32) -> ksweep.Workload:
    """Softmax over 64 rows, written out against PyTorch's"""
    x = torch.randn(64, n, device=device).to(dtype)
    return ksweep.Workload(
        run={"by_hand": by_hand, "torch": lambda x: x.softmax(-1)},
        inputs=(x,),
        reference=lambda x: x.log_softmax(-1).exp(),
        bytes=2 * x.nbytes,
    )
