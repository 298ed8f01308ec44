"""What only hardware can show. Without a GPU these skip, or fail under KSWEEP_REQUIRE_GPU=1."""

import os

import pytest
import torch
from product import HAS_CUDA


@pytest.fixture(autouse=True)
def on_the_gpu(ksweep):
    if not (HAS_CUDA and torch.cuda.is_available()):
        give_up = pytest.fail if os.environ.get("KSWEEP_REQUIRE_GPU") == "1" else pytest.skip
        give_up("needs a GPU and a CUDA build")
    ksweep.device = "cuda"
