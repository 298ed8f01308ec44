"""Keeps the answer of an arm that has no reference."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ksweep._worker.call_watch import CallWatch, address_of, input_description
from ksweep._worker.deviation import description, share_apart
from ksweep._worker.held_state import HeldState
from ksweep._worker.holdings import has_values
from ksweep._worker.kept import as_tensor
from ksweep._worker.kept_arms import keep_arm
from ksweep._worker.marks import leaves_behind
from ksweep._worker.modules import Reached
from ksweep._worker.pieces import holds_everywhere, pieces
from ksweep._worker.protocol import Message
from ksweep._worker.structures import leaves, returned_tensors, tensors_in
from ksweep._worker.switches import seed_everything
from ksweep._worker.tensors import Tensor, dense, is_inexact, read, wait_for_gpu

#: A twin that is so far from its tensor has missed some of the work.
MOST_APART = 0.25
MOST_PROBED_BUFFERS = 8


@dataclass
class Arm:
    call: Callable[[], Any]
    #: What it may read: a function, or variables by their names.
    sources: list[Any]
    before_call: Callable[[], object] | None = None


@dataclass
class Result:
    tensor: Tensor
    role: str
    label: str = ""
    digest: str = ""


def _returned(output: Any) -> list[Tensor]:
    numbers = (leaf for leaf in leaves(output, into_objects=False) if not isinstance(leaf, int))
    tensors = returned_tensors(output) or tensors_in(list(map(as_tensor, numbers)), False)
    return [own for own in (dense(read(tensor)) for tensor in tensors) if has_values(own)]


class Examination:
    """It is made before the arm is first called, while the inputs have their first values."""

    def __init__(self, arm: Arm, state: HeldState) -> None:
        self._arm, self._state = arm, state
        self._names = state.names
        for path, weight in Reached(arm.sources).weights():
            self._names.setdefault(id(weight), path)

    def _call(self) -> Any:
        if self._arm.before_call is not None:
            self._arm.before_call()
        output = self._arm.call()
        wait_for_gpu()
        return output

    def _refilled_buffers(self) -> list[Tensor]:
        """Those that the call writes with the very values that they had, as a reused buffer may."""
        state, found = self._state, []
        for tensor in [t for t in state.copied() if is_inexact(t)][:MOST_PROBED_BUFFERS]:
            if 0 not in tensor.stride():
                tensor.data.fill_(math.nan)
                self._call()
                found += [] if holds_everywhere(lambda piece: piece.isnan(), tensor) else [tensor]
                state.restore()
        return found

    def _count_kept(self, tensor: Tensor) -> int:
        """The elements that still depend on its earlier values after a call."""

        def count_nan() -> int:
            return sum(int(piece.isnan().sum()) for _, (piece,) in pieces(tensor))

        usual = count_nan()
        self._state.restore()
        tensor.data.fill_(math.nan)
        self._call()
        kept = count_nan() - usual
        self._state.restore()
        self._call()
        return kept

    def _reused(self, parts: dict[str, Tensor], watch: CallWatch) -> list[Message]:
        """A buffer may hold another arm's right answer, where this arm writes nothing."""
        holders = {address_of(t): self._state.digests[id(t)] for t in self._state.copied()[::-1]}
        found: list[Message] = []
        for name, tensor in parts.items():
            digest = holders.get(address_of(tensor), "=")
            if digest.startswith("=") or not is_inexact(tensor) or 0 in tensor.stride():
                continue
            is_read = watch.is_plain and address_of(tensor) in watch.read
            if len(found) < MOST_PROBED_BUFFERS:
                kept = tensor.numel() if is_read else self._count_kept(tensor)
                found.append({"part": name, "digest": digest, "kept": kept})
        return found

    def _results(self, output: Any, watch: CallWatch) -> list[Result]:
        state, digests = self._state, self._state.digests
        outputs = _returned(output)
        changed = [tensor for tensor in state.tensors if state.has_changed(tensor)]
        if not all(map(watch.has_written, changed)):
            watch.turn_opaque()
        replaced = [t for t in state.tensors if address_of(t) in watch.replaced]
        written = list({id(tensor): tensor for tensor in changed + replaced}.values())
        gradients = state.new_gradients()
        watch.review(outputs + [gradient for _, gradient in gradients])
        if not (outputs or written or gradients):
            written = self._refilled_buffers()
            watch.turn_opaque()
        state.note_writes(written)

        def place(tensor: Tensor) -> tuple[int, int]:
            return int(tensor.data_ptr()), int(tensor.numel())

        by_place = {place(tensor): tensor for tensor in reversed(written)}
        results = []
        for tensor in outputs:
            own = by_place.pop(place(tensor), None)
            results.append(Result(tensor, "output", "", "" if own is None else digests[id(own)]))
        for tensor in reversed(by_place.values()):
            role = "input" if address_of(tensor) in watch.read else "buffer"
            results.append(
                Result(tensor, role, self._names.get(id(tensor), ""), digests[id(tensor)])
            )
        # Of two leaves with the same values, it cannot be told which is which in another arm.
        alike = Counter(digests[id(leaf)] for leaf, _ in gradients)
        for leaf, gradient in gradients:
            if alike[digest := digests[id(leaf)]] == 1:
                label = self._names.get(id(leaf), "")
                results.append(Result(dense(gradient), "input_gradient", label, digest))
        return results

    def _reads(self, watch: CallWatch) -> list[Message]:
        """A backward pass by itself has the inputs of its forward pass, and not what that saved."""
        held = self._state.tensors
        read = [t for t in held if address_of(t) in watch.read] if watch.is_plain else held
        if watch.is_plain and watch.differentiates:
            saved = [t for t in read if t.grad_fn is not None and watch.read[address_of(t)]]
            watch.reads_saved |= bool(saved)
            read = [t for t in read if not any(t is other for other in saved)] + leaves_behind(held)
        digests = self._state.digests
        own = {id(t): input_description(t, digests[id(t)]) for t in read if id(t) in digests}
        return [*own.values(), *watch.other_inputs.values()]

    def _watch_a_call(self, request: Message) -> tuple[CallWatch, list[Result]]:
        self._state.restore()
        seed_everything(request["seed"])
        watch = CallWatch(self._state.tensors, request["limit_ns"])
        results = self._results(watch.run(self._call), watch)
        pairs = [(one.tensor, watch.twins.of(one.tensor)) for one in results]
        apart = [twin is not own and share_apart(own, twin) > MOST_APART for own, twin in pairs]
        if apart and all(apart):
            watch.turn_opaque()
        return watch, results

    def examine(self, request: Message) -> Message:
        self._state.begin()
        try:
            watch, results = self._watch_a_call(request)
            if self._state.keep_only_written_originals():
                watch, results = self._watch_a_call(request)
            counts: Counter[str] = Counter()
            parts, own, wide = [], {}, {}
            for result in results:
                kind = {"output": "output", "input_gradient": "gradient"}.get(result.role, "buffer")
                name = f"{kind} {counts[kind]}"
                counts[kind] += 1
                about = {"name": name, "role": result.role, "label": result.label}
                parts.append(description(result.tensor) | about | {"within": result.digest})
                own[name], wide[name] = result.tensor.detach(), watch.twins.of(result.tensor)
            keep_arm(request["file"], own, wide)
            reused = self._reused(own, watch)
        finally:
            self._state.end()
        reads, state = self._reads(watch), self._state
        return {
            "type": "examined",
            "parts": parts,
            "reads": reads,
            "holds": [*(input_description(t, state.digests[id(t)]) for t in state.tensors), *reads],
            "reused": reused,
            "operators": sorted(watch.operators),
            "work": f"{watch.work:08x}",
            "is_plain": watch.is_plain,
            "is_narrow": watch.twins.is_narrow or watch.reads_saved,
            "is_random": watch.is_random,
        }
