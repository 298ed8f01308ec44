"""Gives a results.pth of an earlier release what later ones store."""

from __future__ import annotations

from typing import Any

#: In 0.1.0 a doubt was told by a tensor: its name, and its value in a case without the doubt.
DOUBTS = {
    "throttled": ("throttled", False),
    "shared GPU": ("other_processes", False),
    "contended": ("contended", False),
    "unsteady": ("steady", True),
    "unchecked": ("checked", True),
}
#: Others were told by a remark, of which this is a part.
WORDINGS = {
    "as if packed beforehand": "packed inputs",
    "as if it packs them once": "packed inputs",
    "it keeps more than": "busy threads",
    "the scenario sets PyTorch to": "mislabelled",
    "also uses another GPU": "another GPU",
    "not interleaved": "not interleaved",
}


def _findings_in_tensors(saved: dict[str, Any]) -> list[list[Any]]:
    tensors, rows = saved["tensors"], []
    is_ok = tensors["outcome"] == saved["outcomes"].index("ok")
    for code, (name, sound) in DOUBTS.items():
        if (tensor := tensors.get(f"ksweep:{name}", tensors.get(name))) is not None:
            places = (is_ok & (tensor.bool() != sound)).flatten().nonzero().flatten()
            rows += [[index, code, "doubt", code] for index in places.tolist()]
    return rows


def _findings_in_notes(saved: dict[str, Any]) -> list[list[Any]]:
    outcomes, rows = saved["tensors"]["outcome"].flatten().tolist(), []
    for index, evidence, remarks in saved["meta"].get("notes", []):
        outcome = saved["outcomes"][outcomes[index]]
        if evidence.startswith("the impl has no function"):
            rows.append([index, "no function", "note", evidence])
        elif evidence:
            code = "remark" if outcome == "ok" else outcome
            rows.append(
                [index, code, "note" if outcome in ("ok", "skipped") else "failure", evidence]
            )
        doubts = [code for part, code in WORDINGS.items() if part in remarks]
        rows += [[index, code, "doubt", remarks] for code in doubts]
        if remarks and not doubts:
            rows.append([index, "remark", "note", remarks])
    return rows


def migrate(saved: dict[str, Any]) -> None:
    meta, tensors = saved["meta"], saved["tensors"]
    if worker := meta.get("provenance", {}).get("worker"):  # It named the language.
        meta["provenance"].setdefault("called_from", worker.partition(" ")[0])
    if "case_findings" in meta:
        return
    meta["case_findings"] = _findings_in_tensors(saved) + _findings_in_notes(saved)
    meta["findings"] = [
        {"code": "remark", "severity": "doubt", "text": line.removesuffix(".")}
        for line in meta.get("caveats", [])
    ]
    doubts: dict[int, list[str]] = {}
    for index, code, severity, _ in meta["case_findings"]:
        if severity == "doubt":
            doubts.setdefault(index, []).append(code)
    name = "ksweep:doubts" if "doubts" in (*tensors, *saved["dims"], *saved["draws"]) else "doubts"
    labels = meta["labels"][name] = sorted({",".join(codes) for codes in doubts.values()})
    tensors[name] = tensors["outcome"].long().contiguous().fill_(-1)
    for index, codes in doubts.items():
        tensors[name].view(-1)[index] = labels.index(",".join(codes))
