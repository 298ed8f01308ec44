"""The scenario library, through which the worker calls C++ work."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.protocol import CppError, Message
from ksweep._worker.tensors import ENUMERATIONS, Tensor

Tensors = list[Tensor]
#: The operator under which sdk/include/ksweep/impl/binding.h registers a compiled impl.
COMPILED_IMPL = "ksweep_impl::call."


@dataclass
class CppWorkload(Workload):
    """One that is timed by a loop in C++. The fields of its base serve the untimed calls."""

    library: Any = None
    #: The library's own functions for `run`, `loss`, `reset` and `fresh`, where it has them.
    functions: dict[str, Any] = field(default_factory=dict)
    #: In place of `tolerance`, as protocol::StatedTolerance has it.
    stated_tolerance: Message | None = None
    #: The storages that a scenario's `prepare` left alive. C++ kernels read them by address.
    held: list[Any] = field(default_factory=list)


class Library:
    def __init__(self, path: str) -> None:
        loaded = ctypes.CDLL(path)
        self._take_failure = ctypes.CFUNCTYPE(ctypes.c_char_p)(("ksweep_take_failure", loaded))
        self._listener = ctypes.CFUNCTYPE(ctypes.c_bool)(self._answer_question)
        loaded.ksweep_send_questions_to(self._listener)
        self.functions = torch.classes.ksweep_native.Library()
        self._answerer: object = None
        self._raised: list[BaseException] = []

    def take_failure(self) -> BaseException | None:
        """Why the latest call of the library failed, if it did."""
        text = self._take_failure()
        if self._raised:
            return self._raised.pop()
        if text is None:
            return None
        kind, _, evidence = text.decode(errors="replace").partition(" ")
        if kind == "skipped":
            return Skip(evidence)
        return CppError(evidence, "oom" if kind == "oom" else "error", from_user=kind == "user")

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a method of the library, and raises what the C++ code threw."""
        self._raised.clear()
        try:
            return method(*arguments)
        except RuntimeError as error:
            raise self.take_failure() or error from None

    def as_callable(self, function: Any) -> Callable[..., Tensors | None]:
        """One of the library's functions, as a scenario in Python would have it."""

        def call(*inputs: Tensor) -> Tensors | None:
            outputs: Tensors = self.call(function.call, inputs)
            if any(output is None for output in outputs):
                raise CppError("the workload returns an undefined tensor", from_user=True)
            return outputs or None

        return call

    def bind(
        self,
        name: str,
        keywords: list[str],
        values: list[Any],
        *,
        written: list[int],
        returns_numbers: bool,
    ) -> Any:
        """A function that calls an operator. native/bound_call.h explains the arguments."""

        def plain(value: Any) -> Any:
            if isinstance(value, (list, tuple)):
                return tuple(map(plain, value))
            return self.functions.number_of(value) if isinstance(value, ENUMERATIONS) else value

        bind = self.functions.bind
        return self.call(bind, name, keywords, plain(values), written, returns_numbers)

    @contextlib.contextmanager
    def answering(self, answerer: object) -> Iterator[None]:
        """Meanwhile, the SDK's calls go to the answerer's methods. Each returns Tensors."""
        before, self._answerer = self._answerer, answerer
        try:
            yield
        finally:
            self._answerer = before

    def _answer_question(self) -> bool:
        try:
            name, *arguments = self.functions.take_question()
            if self._answerer is None:
                raise CppError("Inputs can be used only inside prepare", from_user=True)
            self.functions.answer(getattr(self._answerer, name)(*arguments))
        except BaseException as error:
            self._raised.append(error)
            return False
        return True
