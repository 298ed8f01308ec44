"""Finds what one call reads and writes, and whether PyTorch's operators do all of its work."""

from __future__ import annotations

import contextlib
import math
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ksweep._worker.deviation import description
from ksweep._worker.dispatch import OperatorCall, watching
from ksweep._worker.holdings import digest_of, has_values
from ksweep._worker.protocol import Message
from ksweep._worker.structures import leaves, tensors_in
from ksweep._worker.switches import generator_states
from ksweep._worker.tensors import Tensor, is_inexact, is_plain
from ksweep._worker.twins import Twins

#: These take only the shape and the dtype of their tensor.
READS_NOTHING = re.compile(r"aten::(\w+_like|_?new_\w+|is_same_size|record_stream)")
MAKES_UNSET = re.compile(r"aten::(new_)?empty\w*")
#: These replace all of their first argument.
OVERWRITES = re.compile(r"aten::(copy|fill|zero|normal|uniform|random|bernoulli)_")
#: Numbers from these stand for data, such as an output's gradient. Those of dropout do not.
DRAWS_DATA = re.compile(r"aten::(randn|randn_like|normal_)")
#: Batch normalisation writes to these, although its schema does not say so.
UNDECLARED_WRITES = ("running_mean", "running_var")
#: Triton, ctypes and NumPy call one of these before they touch a tensor's memory.
GIVE_ADDRESSES = ("data_ptr", "numpy")
#: A tensor that a call makes from a longer list or array is one of its inputs.
MOST_IN_A_CONSTANT = 16
SCALARS = (bool, int, float, complex, str, torch.dtype)


def input_description(tensor: Tensor, digest: str = "") -> Message:
    return description(tensor) | {"within": digest or digest_of(tensor, is_exact=False)}


def address_of(tensor: Tensor) -> int:
    """It tells the tensor's storage from any other, for as long as that lives."""
    return int(tensor.untyped_storage()._cdata)


@dataclass
class Operands:
    read: list[Tensor]
    written: list[Tensor]


def operands_of(operator: Any, args: Any, kwargs: Message) -> Operands:
    schema, found = operator._schema, Operands([], [])
    for place, argument in enumerate(schema.arguments):
        value = args[place] if place < len(args) else kwargs.get(argument.name)
        tensors = tensors_in(value, into_objects=False)
        is_written = argument.alias_info is not None and argument.alias_info.is_write
        if is_written or argument.name in UNDECLARED_WRITES:
            found.written += tensors
        is_replaced = is_written and (argument.kwarg_only or OVERWRITES.fullmatch(schema.name))
        if not is_replaced and not READS_NOTHING.fullmatch(schema.name):
            found.read += tensors
    return found


class CallWatch:
    def __init__(self, held: list[Tensor], limit_ns: int) -> None:
        """`held` are the tensors that the callable is known to hold."""
        self._held = set(map(address_of, held))
        self._made = WeakIdKeyDictionary()  # By storage: whether an operator has given it values.
        self._is_busy = False
        self.twins = Twins(limit_ns)
        self.is_plain = True
        self.is_random = False
        self.operators: set[str] = set()
        self.work = 0
        #: By address, each held storage that was read, and whether only a backward pass read it.
        self.read: dict[int, bool] = {}
        self.replaced: set[int] = set()  # The held storages that were written without being read.
        self.other_inputs: dict[int, Message] = {}  # Those that were not held, or were drawn.
        self._alive: list[Tensor] = []  # So that their addresses stay theirs.
        self.reads_saved = False  # A backward pass read what an earlier forward pass had left.
        self.differentiates = False

    def turn_opaque(self) -> None:
        """Notes that some of the work was not that of an operator."""
        self.is_plain = False
        self.twins.stop()

    def _noticing(self, name: str) -> Callable[..., Any]:
        method = getattr(torch.Tensor, name)

        def noticed(*args: Any, **kwargs: Any) -> Any:
            if not self._is_busy:
                self.turn_opaque()
            return method(*args, **kwargs)

        return noticed

    @contextlib.contextmanager
    def _seeing_addresses(self) -> Iterator[None]:
        for name in GIVE_ADDRESSES:
            setattr(torch.Tensor, name, self._noticing(name))
        try:
            yield
        finally:
            for name in GIVE_ADDRESSES:
                delattr(torch.Tensor, name)

    def run(self, call: Callable[[], Any]) -> Any:
        if (mode := watching(self._watch)) is None:
            self.turn_opaque()
        with self._seeing_addresses(), mode or contextlib.nullcontext():
            return call()

    def review(self, results: list[Tensor]) -> None:
        """A result that no operator gave its values is the work of some other kernel."""
        for tensor in results:
            is_set = has_values(tensor) and self._made.get(tensor.untyped_storage(), False)
            if not is_set and not (has_values(tensor) and address_of(tensor) in self._held):
                self.turn_opaque()

    def has_written(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() in self._made

    def _note_read(self, tensor: Tensor) -> None:
        address, is_set = address_of(tensor), self._made.get(tensor.untyped_storage())
        in_backward = torch._C._current_graph_task_id() != -1
        self.differentiates |= in_backward
        if is_set is False:
            self.turn_opaque()
        if is_set is not None:
            return
        if address in self._held:
            self.read[address] = in_backward and self.read.get(address, True)
        elif in_backward:
            self.reads_saved = True
        elif address not in self.other_inputs:
            self._add_input(tensor if tensor._base is None else tensor._base)

    def _add_input(self, tensor: Tensor) -> None:
        self._alive.append(tensor.untyped_storage())
        self.other_inputs[address_of(tensor)] = input_description(tensor)

    def _note_work(self, operator: Any, call: OperatorCall) -> None:
        self.operators.add(operator._schema.name)
        scalars = [v for v in leaves((call.args, call.kwargs), False) if isinstance(v, SCALARS)]
        self.work = zlib.crc32(f"{operator.name()}{scalars}".encode(), self.work)

    def _watch(self, operator: Any, tensors: list[Tensor], call: OperatorCall) -> Any:
        namespace = getattr(operator, "namespace", "")
        is_ours = isinstance(operator, torch._ops.OpOverload) and namespace == "aten"
        if not is_ours or not all(map(is_plain, tensors)):
            if namespace not in ("profiler", "prim"):
                self.turn_opaque()
            return call()
        self._is_busy = True
        try:
            return self._follow(operator, call)
        finally:
            self._is_busy = False

    def _follow(self, operator: Any, call: OperatorCall) -> Any:
        name = operator._schema.name
        self._note_work(operator, call)
        if name == "aten::lift_fresh" and call.args[0].numel() <= MOST_IN_A_CONSTANT:
            self._made[call.args[0].untyped_storage()] = True
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return call()
        operands = operands_of(operator, call.args, call.kwargs)
        for tensor in filter(has_values, operands.read):
            self._note_read(tensor)
        result = self._compute(operator, call, operands)
        given = {address_of(tensor) for tensor in operands.read}
        for tensor in filter(has_values, tensors_in([result, operands.written], False)):
            is_written = any(tensor is other for other in operands.written)
            if (
                address_of(tensor) in self._held
                and is_written
                and address_of(tensor) not in self.read
            ):
                self.replaced.add(address_of(tensor))
            if is_written or address_of(tensor) not in given:
                self._made[tensor.untyped_storage()] = not MAKES_UNSET.fullmatch(name)
        if MAKES_UNSET.fullmatch(name) and has_values(result) and is_inexact(result):
            result.fill_(math.nan)  # Or it could hold an earlier call's right answer.
        return result

    def _compute(self, operator: Any, call: OperatorCall, operands: Operands) -> Any:
        values = operands.read + operands.written
        states = generator_states() if torch.Tag.nondeterministic_seeded in operator.tags else None
        if states is None:
            is_arithmetic = any(map(is_inexact, values))
            return self.twins.follow(operator, call, operands.written) if is_arithmetic else call()
        result = call()
        if states == generator_states() and not operands.written:  # As attention without dropout.
            done = OperatorCall(lambda: result, call.args, call.kwargs)
            return self.twins.follow(operator, done, [])
        self.twins.refresh(operands.written)
        if DRAWS_DATA.fullmatch(operator._schema.name) and has_values(result):
            self._add_input(result)
        else:
            self.is_random = True
        return result
