"""Carries out requests. It decides nothing, and never raises."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
from collections.abc import Callable

import torch

from ksweep._worker import scripts
from ksweep._worker.devices import survey
from ksweep._worker.fingerprints import describe_worker
from ksweep._worker.hosting.host import Pause
from ksweep._worker.kept_arms import compare_arms
from ksweep._worker.live_case import LiveCase
from ksweep._worker.native import Library
from ksweep._worker.operators import list_overloads
from ksweep._worker.plugins import Plugin
from ksweep._worker.protocol import DONE, Dismissed, Message, Refusal, failure
from ksweep._worker.session import Session, load_script
from ksweep._worker.sources import Sources
from ksweep._worker.switches import forget_compilations
from ksweep._worker.timer import nvtx_range


class Service:
    """Each public method but `handle` serves the request of its name. The rest go to the case."""

    def __init__(self, send: Callable[[Message], None], pause: Pause, for_python: bool) -> None:
        """It runs in the fork server, and does there what every worker would otherwise repeat."""
        describe_worker()  # Before the files that it reads could be taken for the user's data.
        self._send, self._pause, self._sources = send, pause, Sources()
        if for_python:
            # The first call of torch.autograd.grad would import it, inside a case.
            importlib.import_module("torch.fx.experimental.symbolic_shapes")
            self._sources.announce_the_rest()
        self._session: Session | None = None
        self._case: LiveCase | None = None
        # It ends the NVTX ranges of the case and its check, and puts back what the case changed.
        self._ending = contextlib.ExitStack()

    def handle(self, request: Message) -> Message:
        try:
            reply: Message = getattr(self, request["type"], self._serve_case)(request)
        except Dismissed:
            raise
        except BaseException as error:  # A call of exit() is only its own case's error.
            reply = failure(error) | (self._session.device.condition() if self._session else {})
        if self._session is not None and not self._session.hello["library"]:
            self._sources.announce_the_rest()
        return reply

    def describe(self, request: Message) -> Message:
        if request["library"]:
            plugin = Plugin(Library(request["library"]), request["code"])
            return {"type": "catalog", "scenarios": plugin.scenarios}
        if request["on_meta"]:
            torch.set_default_device("meta")
        module, _ = load_script(request["code"], self._sources)
        found = scripts.find_scenarios(module, request["scenario"])
        return {"type": "catalog", "scenarios": [scripts.describe(*item) for item in found.items()]}

    def survey(self, request: Message) -> Message:
        return survey()

    def hello(self, request: Message) -> Message:
        if not request["library"]:  # Otherwise no module takes part in the timed work.
            self._sources.send_to(self._send)
        session = self._session = Session(request, self._sources, self._pause)
        return {
            "type": "ready",
            "provenance": session.provenance,
            "method": session.device.method,
            "held_bytes": session.device.held_bytes(),
            "pid": os.getpid(),
        }

    def limit_memory(self, request: Message) -> Message:
        return {"type": "cap", "bytes": self._greeted().device.limit(request["bytes"])}

    def list_overloads(self, request: Message) -> Message:
        return list_overloads(request["name"])

    def load_impl(self, request: Message) -> Message:
        self._greeted().load_impl(request["name"])
        return DONE

    def advance(self, request: Message) -> Message:
        """Only the first comes here. The host takes the later ones wherever the script stops."""
        if (host := self._greeted().host) is None:
            raise Refusal("there is no script to run")
        return host.run(request)

    def compare_arms(self, request: Message) -> Message:
        return compare_arms(request)

    def prepare(self, request: Message) -> Message:
        self._drop_case()
        self._ending.enter_context(nvtx_range(request["label"]))
        with nvtx_range("prepare"):
            self._case = LiveCase(self._greeted(), request, self._ending)
        return self._case.summary()

    def capture(self, request: Message) -> Message:
        from ksweep._worker.capture import capture

        return capture(self._greeted(), request["prepare"])

    def release(self, request: Message) -> Message:
        self._drop_case()
        session = self._greeted()
        if session.host is not None:  # What a script compiles and sets lasts, as it does elsewhere.
            return DONE | session.device.release()
        forget_compilations()
        gc.collect()
        reply = DONE | session.device.release()
        return reply if session.restore() else reply | {"changed": True}

    def _serve_case(self, request: Message) -> Message:
        if self._case is None:
            raise Refusal("no case is prepared")
        if serve := getattr(self._case, request["type"], None):
            reply: Message = serve(request)
            return DONE | reply
        if self._case.answers is None:
            self._ending.enter_context(nvtx_range("check"))
        return self._case.check(request)

    def _greeted(self) -> Session:
        if self._session is None:
            raise Refusal("a request came before hello")
        return self._session

    def _drop_case(self) -> None:
        self._case = None
        self._ending.close()
