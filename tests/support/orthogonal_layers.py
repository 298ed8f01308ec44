"""What the tests of the manual's parametrizations share."""

import torch
from torch.testing import assert_close


def assert_train_alike(ours, theirs, x):
    """Five steps of SGD on `x` move both layers' weights, and to the same place."""
    start = ours.weight.detach()
    for layer in (ours, theirs):
        optimizer = torch.optim.SGD(layer.parameters(), 0.05)
        for _ in range(5):
            optimizer.zero_grad()
            layer(x).sin().sum().backward()
            optimizer.step()
    assert_close(ours.weight, theirs.weight)
    assert (ours.weight - start).abs().max() > 0.01
