import os
import signal
import sys

import pytest
from product import BUILD, FAULTS, PYTHON_FAULTS, Product

sys.path.insert(0, str(BUILD / "lib/ksweep/python"))


@pytest.fixture(params=[FAULTS, PYTHON_FAULTS], ids=["cpp", "python"])
def faults(request):
    """The same misbehaving scenario in C++ and in Python."""
    return request.param


@pytest.fixture(params=["cpp", "python"])
def worker(request):
    """The flags that have an operator called from C++ or from Python."""
    return ["--env", f"ours={sys.executable}"] if request.param == "python" else []


@pytest.fixture
def ksweep(tmp_path):
    product = Product(tmp_path)
    yield product
    survivors = product.processes()
    for pid in survivors:
        os.kill(pid, signal.SIGKILL)
    assert survivors == []
