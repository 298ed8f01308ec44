"""Spares the tests most imports of PyTorch, which would take over half of their time.

conftest.py starts a few *warm* processes that have imported it. A fork server that is about to
start asks for one with its own interpreter and environment. That one forks a child, which takes the
server's descriptors and settings, and runs ksweep_worker.py in its place. If none fits, as when a
test sets a variable of its own, the server starts as it does for users.
"""

import contextlib
import os
import sys

__spec__ = None  # So that the worker does not report this module as a user's.
sys.path.remove(os.path.dirname(__file__))

#: Nothing that is imported reads these. Setting any other keeps a test cold.
LATE_VARIABLES = ("TEST_MARK", "GATE", "PYTEST_", "KSWEEP_EVENTS", "XDG_CACHE_HOME")
SHELLS_OWN = ("PWD", "OLDPWD", "_", "SHLVL", "LC_CTYPE", "LINES", "COLUMNS")


def address():
    import hashlib

    early = [
        (name, value)
        for name, value in sorted(os.environ.items())
        if not name.startswith(LATE_VARIABLES) and name not in SHELLS_OWN
    ]
    digest = hashlib.sha256(repr([sys.executable, early]).encode()).hexdigest()[:16]
    return os.path.join(os.environ["WARM_PYTHONS"], digest)


def hand_over():
    """Returns only if this process must do the work itself."""
    import pickle
    import resource
    import socket

    with socket.socket(fileno=os.dup(3)) as channel:
        if channel.recv(1, socket.MSG_PEEK) != b" ":  # A replay.
            return
    limits = [value for name, value in vars(resource).items() if name.startswith("RLIMIT_")]
    limits = {limit: resource.getrlimit(limit) for limit in limits}
    settings = (sys.argv, dict(os.environ), os.getcwd(), os.sched_getaffinity(0), limits)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as warm:
        if warm.connect_ex(address()) != 0:
            return
        socket.send_fds(warm, [pickle.dumps(settings)], [1, 2, 3])
        warm.recv(1)
    os._exit(1)


def show_mark_in_proc(place):
    """The tests find a run's processes by /proc/PID/environ, which shows the first variables."""
    import ctypes

    mark = os.environ.get("TEST_MARK", "").encode()[:32]
    ctypes.memmove(place, mark, len(mark))


def take_over(connection, place_of_mark):
    import functools
    import pickle
    import resource
    import runpy
    import signal
    import socket

    message, descriptors, _, _ = socket.recv_fds(connection, 1 << 20, 3)
    sys.argv, variables, directory, cores, limits = pickle.loads(message)
    for target, descriptor in enumerate(descriptors, 1):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(directory)
    os.sched_setaffinity(0, cores)
    for limit in limits.items():
        resource.setrlimit(*limit)
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.register_at_fork(after_in_child=connection.close)
    os.register_at_fork(after_in_child=functools.partial(show_mark_in_proc, place_of_mark))
    runpy.run_path(sys.argv[0], run_name="__main__")


def serve(package_folder):
    """Until its standard input is closed."""
    import ctypes
    import gc
    import select
    import signal
    import socket

    reserved = open(os.devnull)  # noqa: SIM115 - It keeps descriptor 3 free for the channel.
    getenv = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
    place_of_mark, own_address = getenv(b"TEST_MARK"), address()
    sys.path[0] = package_folder
    from ksweep._worker.data_files import watch_open

    watch_open()
    gc.disable()
    import torch.fx.experimental.symbolic_shapes  # noqa: F401

    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(own_address)
    listener.listen()
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        connection = listener.accept()[0]
        if os.fork() == 0:
            listener.close()
            os.dup2(reserved.fileno(), 0)
            with contextlib.suppress(BrokenPipeError):
                take_over(connection, place_of_mark)
            break
        connection.close()
    os._exit(0)


if "WARM_PYTHONS" in os.environ and sys.argv[0].endswith("/ksweep_worker.py"):
    hand_over()
