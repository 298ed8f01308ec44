"""Serves the requests of a check that call the reference."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ksweep._worker import passes
from ksweep._worker.gradients import Gradients
from ksweep._worker.kept import KeptAnswer
from ksweep._worker.precision import read_precisions
from ksweep._worker.protocol import Message
from ksweep._worker.reference_store import ReferenceStore
from ksweep._worker.stray_memory import without_undefined
from ksweep._worker.structures import closed_objects
from ksweep._worker.switches import seed_everything
from ksweep._worker.timed_case import TimedCase
from ksweep._worker.value_sets import ValueSets, judging_side

#: These members of a request make no difference to its answer.
UNSTORED = ("name", "values", "like", "limit_ns", "recomputes", "type")


class Expectations(ValueSets):
    def __init__(self, case: TimedCase) -> None:
        super().__init__(case)
        path = case.request["reference_store"]
        self._store = ReferenceStore(path) if path else None
        self._reference_key = b""

    def _gradients_like(self, request: Message) -> Gradients:
        return self._kept[request["like"]].gradients if request["like"] else Gradients()

    def _compute_reference(self, request: Message) -> KeptAnswer | None:
        source, given, weights = self._source, self._values[request["values"]], self._case.weights
        if request["source"] == "as_built":
            with weights.as_built():
                source = self._case.prepare()
                given = given if callable(source.inputs) else passes.inputs_of(source)
                return self._theirs.answer(source, given, request, Gradients())
        if request["source"] == "anew":
            if source is not self._timed:
                source = judging_side(weights.in_workload(self._case.prepare()))
            seed_everything(request["seed"])
        source = self._timed if request["source"] == "timed" else source
        return self._theirs.answer(source, given, request, self._gradients_like(request))

    def _shared(self, kind: str, request: Message, compute: Callable[[], Any]) -> tuple[Any, bool]:
        """What `compute` gives, and whether another case of this shape had already found that."""
        store, theirs, given = self._store, self._theirs, self._values[request["values"]]
        if store is None or request["source"] not in ("drawn", "anew"):
            return compute(), False
        # Before its first call, which may change what it holds.
        self._reference_key = self._reference_key or store.key_of([self._source.reference])
        case, like = self._case.request, self._gradients_like(request)
        facts = [
            {name: value for name, value in request.items() if name not in UNSTORED},
            [
                kind,
                case["shape"],
                case["case"].get("pass"),
                self._source.in_place,
                read_precisions(),
            ],
            [theirs.has_effects, theirs.echoed, theirs.in_16_bits],
            [theirs.slicing and theirs.slicing.cuts] if request["slices"] > 1 else [],
        ]
        key = store.key_of(
            [self._reference_key, repr(facts), like.of_outputs, like.parameters, given]
        )
        known = theirs.state_before(given)
        if not request["recomputes"] and (found := store.get(key, known)) is not None:
            return found, True
        found = compute()
        if found is not None and not closed_objects(getattr(found, "output", ())):
            store.put(key, found, known)
        return found, False

    def run_reference(self, request: Message) -> Message:
        self._kept.pop(request["name"], None)
        answer, was_stored = self._shared(
            "answer", request, lambda: self._compute_reference(request)
        )
        if answer is None:
            return {"type": "answer", "is_too_slow": True}
        answer.values, self._kept[request["name"]] = request["values"], answer
        self._theirs.note_writes(answer)
        reply: Message = answer.summary()
        return reply | {"was_stored": was_stored}

    def find_slices(self, request: Message) -> Message:
        asked, theirs = request["reference"], self._theirs
        given = self._values[asked["values"]]
        found, _ = self._shared(
            "slices", asked, lambda: theirs.find_slices(self._source, given, asked)
        )
        theirs.slicing, reply = found
        return {"type": "slices", **reply}

    def find_undefined(self, request: Message) -> Message:
        asked, zeroed = request["reference"], None
        expected = self._kept[asked["name"]]

        def call() -> KeptAnswer:
            answer = self._compute_reference(asked)
            assert answer is not None
            return answer

        if expected.defined is None:
            expected.defined = {}
            (zeroed,), _ = self._shared(
                "undefined", asked, lambda: [without_undefined(call, self._shelf)]
            )
        if zeroed is not None:
            zeroed.values, self._kept[asked["name"]] = asked["values"], zeroed
        return {"type": "equality", "equal": zeroed is None}
