"""Small models with the shape of large ones, for capture and --swap."""

import functools

import ksweep
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


class RMSNorm(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x):
        return self.weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)


class MLP(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width, bias=False)

    def forward(self, x):
        return self.down(functional.silu(self.up(x)))


class Block(nn.Module):
    def __init__(self, width, eps, recomputes):
        super().__init__()
        self.norm, self.mlp, self.recomputes = RMSNorm(width, eps), MLP(width), recomputes

    def forward(self, x):
        if self.recomputes:
            return x + checkpoint(
                self.mlp, self.norm(x), use_reentrant=self.recomputes == "reentrant"
            )
        return x + self.mlp(self.norm(x))


def _blocks(device, width=16, recomputes=""):
    epsilons = (1e-6, 1e-6, 0.5, 1e-6)
    return nn.Sequential(*(Block(width, eps, recomputes) for eps in epsilons)).to(device)


def module(device, width=16, rows=8, dtype=torch.float32):
    model = _blocks(device, width).to(dtype)
    return ksweep.Workload(model, torch.randn(rows, width, device=device, dtype=dtype))


_shared = functools.cache(_blocks)


def shared(device):
    """Every case, and every reference, has the same model, in a closure."""
    model = _shared(device)
    return ksweep.Workload(lambda x: model(x).tanh(), torch.randn(8, 16, device=device))


def compiled(device):
    """It writes the operators of each graph that is compiled on a line of the file `graphs`."""

    def backend(graph, _):
        with open("graphs", "a") as file:
            print(*(node.target for node in graph.graph.nodes), file=file)
        return graph.forward

    model = torch.compile(_blocks(device), backend=backend)
    return ksweep.Workload(lambda x: model(x), torch.randn(8, 16, device=device))


def step(device, recomputes=""):
    model = _blocks(device, recomputes=recomputes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def run(batch_on_the_host):
        optimizer.zero_grad()
        loss = model(batch_on_the_host.to(device)).cos().sum()
        loss.backward()
        nn.utils.clip_grad_value_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    return ksweep.Workload(run, torch.randn(8, 16))
