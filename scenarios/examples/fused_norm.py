"""A replacement for the RMSNorm of language_model.py, for --swap."""

from typing import Any

import torch


class LlamaRMSNorm(torch.nn.Module):
    """It has no __init__, so `self` has the attributes of the module that it replaces."""

    def forward(self, x: torch.Tensor) -> Any:
        return torch.rms_norm(x, x.shape[-1:], self.weight, self.variance_epsilon)
