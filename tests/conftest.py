import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest
from product import BUILD, FAULTS, PYTHON_FAULTS, ROOT, Product

sys.path.insert(0, str(BUILD / "lib/ksweep/python"))


def pytest_configure(config):
    """Starts the warm processes of support/warm, for pinned workers and for others."""
    if hasattr(config, "workerinput"):
        return
    folder = os.environ["WARM_PYTHONS"] = tempfile.mkdtemp()
    config.add_cleanup(lambda: shutil.rmtree(folder))
    paths = [str(ROOT / "tests/support/warm"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    pinned = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    code = "import sitecustomize, sys; sitecustomize.serve(sys.argv[1])"
    for python in {sys.executable, (BUILD / "lib/ksweep/python.txt").read_text().strip()}:
        for threads in ({}, pinned):
            command = [python, "-u", "-c", code, BUILD / "lib/ksweep/python"]
            env = os.environ | threads | {"TEST_MARK": "-" * 32}
            process = subprocess.Popen(command, stdin=subprocess.PIPE, env=env)
            config.add_cleanup(process.communicate)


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
