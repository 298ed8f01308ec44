"""These need a GPU, real or simulated. They skip without one, unless KSWEEP_REQUIRE_GPU=1."""

import os

import pytest
import torch
from product import BUILD, HAS_CUDA, IS_SIMULATED, ROOT


@pytest.fixture(autouse=True)
def on_the_gpu(ksweep):
    if not (HAS_CUDA and torch.cuda.is_available()):
        give_up = pytest.fail if os.environ.get("KSWEEP_REQUIRE_GPU") == "1" else pytest.skip
        give_up("needs a GPU and a CUDA build")
    ksweep.device = "cuda"
    ksweep.env["SIMULATED_GPU_ID"] = str(os.getpid())  # Tests side by side each get their own.
    if not IS_SIMULATED:
        del ksweep.env["WARM_PYTHONS"]


@pytest.fixture
def hardware():
    if IS_SIMULATED:
        pytest.skip("needs a real GPU")


@pytest.fixture
def simulate(ksweep):
    """Gives the simulated GPU these settings."""
    if not IS_SIMULATED:
        pytest.skip("needs the simulated GPU")

    def simulate(**settings):
        ksweep.env["SIMULATED_GPU"] = " ".join(f"{k}={v}" for k, v in settings.items())

    return simulate


@pytest.fixture(
    params=[BUILD / "tests/gpu_work.so", ROOT / "tests/support/gpu_work.py"], ids=["cpp", "python"]
)
def gpu_work(request):
    return request.param
