import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile

import pytest
from product import BUILD, FAULTS, PYTHON_FAULTS, ROOT, Product, with_warm_pythons

PACKAGE_FOLDER = BUILD / "lib/ksweep/python"
sys.path.insert(0, str(PACKAGE_FOLDER))


# Tests give ksweep an empty XDG_CACHE_HOME, which would empty ccache's cache too.
CACHE = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
os.environ.setdefault("CCACHE_DIR", f"{CACHE}/ccache")


def pytest_configure(config):
    """Starts the broker of support/warm_pythons.py."""
    if hasattr(config, "workerinput"):
        return
    folder = tempfile.mkdtemp()
    config.add_cleanup(lambda: shutil.rmtree(folder))
    os.environ["WARM_PYTHONS"] = f"{folder}/broker"
    os.environ.update(with_warm_pythons(os.environ))
    pythons = [sys.executable, (BUILD / "lib/ksweep/python.txt").read_text().strip()]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(os.environ["WARM_PYTHONS"])
        listener.listen()
        command = [sys.executable, ROOT / "tests/support/warm_pythons.py", "broker"]
        command += [str(listener.fileno()), PACKAGE_FOLDER.resolve(), *pythons]
        broker = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
    config.add_cleanup(broker.communicate)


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
