"""Forks workers from a process that has imported PyTorch, each under a keeper of its own.

The server must not touch CUDA, autograd or OpenMP, since none of them survives a fork.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import socket

from ksweep._worker.protocol import CONTROL_DESCRIPTOR, DONE

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
_prctl = ctypes.CDLL(None).prctl


def _split_into_keeper_and_worker(program: str, channel: int, ends: list[int]) -> None:
    """Only the worker returns. It has the settings that keeper_main.cpp gave the server."""
    own_channel, control, output = ends
    for source, target in ((own_channel, channel), (output, 1), (output, 2)):
        os.dup2(source, target, inheritable=target != channel)
    os.close(own_channel)
    os.close(output)
    os.setsid()
    _prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    keeper = os.getpid()
    if worker := os.fork():
        os.set_inheritable(os.dup2(control, CONTROL_DESCRIPTOR), True)
        os.execv(program, [program, "--adopt", str(worker)])
    os.close(control)
    os.setpgid(0, 0)
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != keeper:
        os._exit(127)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def serve_forks(channel: socket.socket) -> None:
    """Returns in each new worker, in which `channel` then leads to the supervisor anew.

    If the first request is not for a fork, as in a replay, this process is itself the worker.
    """
    # A scheduler may send it to every process. The server's death would end its workers' keepers,
    # and the supervisor would take that for a crash.
    on_termination = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while channel.recv(1, socket.MSG_PEEK) == b" ":
        ends = socket.recv_fds(channel, 1, 3)[1]
        with channel.makefile("rb") as lines:
            request = json.loads(lines.readline())
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # The keepers that have ended.
                pass
        if os.fork() == 0:
            _split_into_keeper_and_worker(request["keeper"], channel.fileno(), ends)
            break
        for end in ends:
            os.close(end)
        channel.sendall(json.dumps(DONE).encode() + b"\n")
    signal.signal(signal.SIGTERM, on_termination)
