"""Spares the tests most imports of PyTorch, which would take over half of their time.

conftest.py runs this file as the *broker*. A fork server or a `ksweep plot` that is about to start
sends the broker its settings and descriptors, through warm/sitecustomize.py. The broker passes them
to a *warm* Python, which was started with the same interpreter, script and environment variables
and has done the script's imports. The warm Python forks a child, which takes the sender's place.

A test that deletes WARM_PYTHONS from its environment starts its processes as users do.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import marshal
import os
import resource
import runpy
import select
import signal
import socket
import subprocess
import sys

#: No import reads a variable that starts so. Any other value gets a warm Python of its own.
LATE_VARIABLES = ("TEST_MARK", "GATE", "PYTEST_", "KSWEEP_", "XDG_CACHE_HOME", "GIT_", "PATH")
SHELLS_OWN = ("PWD", "OLDPWD", "_", "SHLVL", "LC_CTYPE", "LINES", "COLUMNS")
MOST_WARM_PYTHONS = 10  # Each holds about 300 MB.
MARK_LENGTH = 32


def receive(connection):
    message, descriptors, _, _ = socket.recv_fds(connection, 1 << 20, 4)
    return marshal.loads(message) if message else None, descriptors


def close_all(descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


def start_warm_python(python, script, variables):
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        env = dict(variables) | {"TEST_MARK": "-" * MARK_LENGTH}
        subprocess.Popen([python, "-u", __file__, "warm", script], stdin=theirs, env=env)
    return ours


def pass_on(request, descriptors, warm):
    """`warm` has a socket to each warm Python, least recently used first. Closing it ends one."""
    variables = frozenset(
        (name, value)
        for name, value in request["variables"].items()
        if not name.startswith(LATE_VARIABLES) and name not in SHELLS_OWN
    )
    key = (request["python"], request["argv"][0], variables)
    warm[key] = warm.pop(key, None) or start_warm_python(*key[:2], request["variables"])
    socket.send_fds(warm[key], [marshal.dumps(request)], descriptors)
    if len(warm) > MOST_WARM_PYTHONS:
        warm.pop(next(iter(warm))).close()


def broker(listener, package_folder, *pythons):
    """Until its standard input is closed. Other installs and environments stay cold."""

    def is_ours(request):
        folder = os.path.dirname(request["argv"][0])
        return request["python"] in pythons and folder == package_folder

    listener, warm = socket.socket(fileno=int(listener)), {}
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as sender:
            request, descriptors = receive(sender)
            with contextlib.suppress(ConnectionError):  # The sender or its warm Python has died.
                if request and is_ours(request):
                    pass_on(request, [sender.fileno(), *descriptors], warm)
                else:
                    sender.send(b"cold")
            close_all(descriptors)


def take_settings(request, descriptors):
    for target, descriptor in enumerate(descriptors, 1):
        os.dup2(descriptor, target)
    close_all(descriptors)
    sys.argv = request["argv"]
    os.environ.clear()
    os.environ.update(request["variables"])
    os.chdir(request["directory"])
    os.sched_setaffinity(0, request["cores"])
    for limit in request["limits"].items():
        resource.setrlimit(*limit)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    importlib.invalidate_caches()


def import_for_server():
    from ksweep._worker.data_files import watch_open

    watch_open()
    importlib.import_module("ksweep._worker.service").describe_worker()
    importlib.import_module("torch.fx.experimental.symbolic_shapes")
    importlib.import_module("ksweep._worker.main")


def become_server(sender, place_of_mark):
    """It has what keeper_main.cpp would give it. The sender ends when this process does."""
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.register_at_fork(after_in_child=sender.close)
    # The tests find a run's processes by /proc/PID/environ, which shows the first variables.
    mark = os.environ.get("TEST_MARK", "").encode()[:MARK_LENGTH]
    show_mark = functools.partial(ctypes.memmove, place_of_mark, mark, len(mark))
    os.register_at_fork(after_in_child=show_mark)
    server = os.getpid()
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        if os.getpid() == server:  # Its keeper would kill it, before Python took itself apart.
            os._exit(0)


def import_for_plot():
    importlib.import_module("torch")
    importlib.import_module("ksweep._plot.main")


def become_plot(sender):
    if child := os.fork():
        sender.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    runpy.run_path(sys.argv[0], run_name="__main__")


def warm_python(script):
    """Its standard input leads to the broker."""
    reserved = open(os.devnull)  # noqa: SIM115 - It keeps descriptor 3 free for a server's channel.
    getenv = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
    place_of_mark, is_plot = getenv(b"TEST_MARK"), script.endswith("plot.py")
    sys.path[0] = os.path.dirname(script)
    gc.disable()
    (import_for_plot if is_plot else import_for_server)()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(reserved.fileno(), 0)
    while True:
        request, descriptors = receive(requests)
        if request is None:
            os._exit(0)
        if os.fork() == 0:
            break
        close_all(descriptors)
    requests.close()
    sender = socket.socket(fileno=descriptors[0])
    take_settings(request, descriptors[1:])
    if is_plot:
        become_plot(sender)
    else:
        become_server(sender, place_of_mark)


if __name__ == "__main__":
    {"broker": broker, "warm": warm_python}[sys.argv[1]](*sys.argv[2:])
