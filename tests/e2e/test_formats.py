"""Files of every released format open whole, and .pth holds whatever a run can."""

import random
import shutil

import ksweep as package
import pytest
import torch
from product import INSTANT, ROOT

STORED = ROOT / "tests/fixtures"
FIXTURES = sorted(path.parent for path in STORED.rglob("results.pth"))


def assert_within(old, new):
    """Later releases may add keys, but change none."""
    if isinstance(old, dict):
        for key in old:
            assert_within(old[key], new[key])
    elif isinstance(old, list):
        for items in zip(old, new, strict=True):
            assert_within(*items)
    elif isinstance(old, torch.Tensor):
        torch.testing.assert_close(new, old, rtol=0, atol=0, equal_nan=True)
    else:
        assert new == old


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: str(path.relative_to(STORED)))
def test_a_stored_run_opens_whole(ksweep, fixture):
    shutil.copytree(fixture, ksweep.output)
    stored = torch.load(fixture / "results.pth")
    assert_within({**stored, "format": 1}, {**torch.load(ksweep.export("now.pth")), "format": 1})
    assert "damaged" not in ksweep("show", "run").stderr
    for path in (ksweep.output, fixture / "results.pth"):
        assert set(package.load(path).data_vars) >= set(stored["tensors"])


def codes_of(data):
    return [{one["code"] for one in own} for own in data.findings.values.ravel()]


@pytest.mark.parametrize("source", ["", "results.pth"], ids=["journal", "pth"])
def test_the_first_releases_flags_and_sentences_become_findings(source):
    data = package.load(STORED / "format-1/remarks" / source)
    found = dict(zip(data.impl.values, codes_of(data), strict=True))
    assert "packed inputs" in found["packs"] and "packed inputs" not in found["plain"]
    assert "unchecked" in found["slow_check"] and "unchecked" not in found["plain"]
    assert "packed inputs" in data.doubts.sel(impl="packs").item().split(",")


def test_the_gate_reads_a_stored_check_that_did_not_finish(ksweep):
    gate = ("compare", STORED / "format-1/remarks", "--fail-slower", "900%")
    assert "its check did not finish" in ksweep(*gate, status=2).stderr


def test_there_are_fixtures():
    assert {path.relative_to(STORED).parts[0] for path in FIXTURES} == {"format-1"}


@pytest.mark.parametrize("seed", range(12))
def test_any_values_reach_the_pth_exactly(ksweep, seed):
    dice = random.Random(seed)
    kinds = (
        lambda: dice.choice((1, -1)) * dice.getrandbits(dice.randint(1, 63)),
        lambda: dice.uniform(-1, 1) * 10.0 ** dice.randint(-300, 300),
        lambda: "t" + "".join(dice.choices("é\"'\\=😀 \t", k=dice.randint(0, 300))) + "t",
    )
    coords = {
        name: list({dice.choice(kinds)() for _ in range(dice.randint(1, 4))})
        for name in "abcd"[: dice.randint(1, 4)]
    }
    axes = {name: ",".join(map(str, values)) for name, values in coords.items()}
    ksweep.run("--stmt=a, b, c, d", "--env", f"e={INSTANT}", **axes)

    header, *records = ksweep.journal()
    errors = [dice.choice((kinds[1](), "inf", "-inf", None, 5e-324, -0.0)) for _ in records]
    changed = (record | {"error": error} for record, error in zip(records, errors, strict=True))
    ksweep.rewrite_journal([header, *changed])
    saved = torch.load(ksweep.export("again.pth"), weights_only=True)
    assert {name: saved["coords"][name] for name in coords} == coords
    for record, error in zip(records, errors, strict=True):
        cell = tuple(saved["coords"][dim].index(record["case"][dim]) for dim in saved["dims"])
        assert repr(saved["tensors"]["error"][cell].item()) == repr(
            float("nan" if error is None else error)
        )
