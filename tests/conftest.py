import os
import signal

import pytest
from product import Product


@pytest.fixture
def ksweep(tmp_path):
    product = Product(tmp_path)
    yield product
    survivors = product.processes()
    for pid in survivors:
        os.kill(pid, signal.SIGKILL)
    assert survivors == []
