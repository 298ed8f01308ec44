"""The request loop."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable

from ksweep._worker.data_files import watch_open
from ksweep._worker.fork_server import serve_forks
from ksweep._worker.protocol import WORKER_DESCRIPTOR, Dismissed, Message, Refusal, failure

Handler = Callable[[Message], Message]


def open_service(send: Callable[[Message], None], pause: Handler, for_python: bool) -> Handler:
    watch_open()
    gc.disable()  # Collections would walk all that PyTorch has imported so far, many times over.
    try:
        from ksweep._worker.service import Service
    except ImportError as error:
        reason = f"{sys.executable} cannot run cases ({error}); install PyTorch 2.4 or later there"
        return lambda request: failure(Refusal(reason))
    service = Service(send, pause, for_python)
    gc.freeze()
    gc.enable()
    return service.handle


def _start_anew_if_cuda_is_spoiled(channel: socket.socket, language: str) -> None:
    """An environment may start CUDA as it imports PyTorch, which no forked process can then use."""
    if "torch.cuda" in sys.modules and sys.modules["torch.cuda"]._is_in_bad_fork():
        channel.set_inheritable(True)
        os.execv(sys.executable, [sys.executable, "-u", sys.argv[0], language])


def main(language: str) -> None:
    for_python = language == "python"
    if for_python:
        faulthandler.enable()
    elif signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler cannot stop C++ work.
    channel = socket.socket(fileno=WORKER_DESCRIPTOR)
    channel.set_inheritable(False)
    lock = threading.Lock()

    def send(message: Message) -> None:
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        with lock:  # Any thread may import.
            channel.sendall(line)

    def serve(until: str = "") -> Message:
        """Gives the first request of that type, and serves all before it."""
        for request in map(json.loads, lines):
            if request["type"] == "exit":
                raise Dismissed(request["status"])
            if request["type"] == until:
                return dict(request)
            reply = handle(request)
            if os.getpid() != worker:  # The scenario forked, and its child came back here.
                os._exit(0)
            send(reply)
        raise Dismissed(0)

    def pause(reply: Message) -> Message:
        send(reply)
        return serve(until="advance")

    handle = open_service(send, pause, for_python)
    serve_forks(channel)
    _start_anew_if_cuda_is_spoiled(channel, language)
    worker, lines = os.getpid(), channel.makefile("rb")
    try:
        serve()
    except Dismissed as dismissal:
        sys.exit(dismissal.status)
