"""Offers the work of a fork server or of `ksweep plot` to a warm Python: see warm_pythons.py.

Python runs this file at every start, so it imports as little as it can.
"""

import os
import sys

__spec__ = None  # So that the worker does not report this module as a user's.
sys.path.remove(os.path.dirname(__file__))


def is_plain_fork_server():
    """A replay is its own worker, and a tool such as ncu must have the server as its child."""
    import socket

    with socket.socket(fileno=os.dup(3)) as channel:
        is_replay = channel.recv(1, socket.MSG_PEEK) != b" "
    return not is_replay and os.readlink(f"/proc/{os.getppid()}/exe").endswith("/ksweep-keeper")


def hand_over(descriptors):
    """Returns only if this process must do the work itself."""
    import marshal
    import resource
    import socket

    limits = [value for name, value in vars(resource).items() if name.startswith("RLIMIT_")]
    request = {
        "python": sys.executable,
        "argv": sys.argv,
        "variables": dict(os.environ),
        "directory": os.getcwd(),
        "cores": os.sched_getaffinity(0),
        "limits": {limit: resource.getrlimit(limit) for limit in limits},
    }
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as broker:
        broker.connect(os.environ["WARM_PYTHONS"])
        socket.send_fds(broker, [marshal.dumps(request)], descriptors)
        reply = broker.recv(16)
    if reply != b"cold":
        os._exit(int(reply or 1))


if "WARM_PYTHONS" in os.environ:
    if sys.argv[0].endswith("/ksweep_plot.py"):
        hand_over([1, 2])
    elif sys.argv[0].endswith("/ksweep_worker.py") and is_plain_fork_server():
        hand_over([1, 2, 3])
