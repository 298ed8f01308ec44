"""Loading results, and drawing them."""

import itertools
import math
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import ksweep as package
import matplotlib
import numpy as np
import pytest
import torch
import xarray
from ksweep._plot import main, marks, style
from ksweep._plot.view import Request
from matplotlib.image import imread
from product import FAULTS, Product

P100_SWEEP = os.environ.get("KSWEEP_P100_SWEEP")
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
STATES = [(o, False) for o in ("ok", "wrong", "oom", "timeout", "crash", "error", "skipped")]
STATES += [("pending", False), ("oom", True), ("timeout", True)]


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    product = Product(tmp_path_factory.mktemp("frames"))
    product.run("householder", impl="ksweep,aten", r="4,1", d="2..8:x2", b="1,2")
    return product


def draw(data, **options):
    with matplotlib.rc_context(style.SETTINGS):
        figure = main.draw(
            main.view.select(data, options.get("select", "")), Request("", "", **options)
        )
        figure.draw_without_rendering()
    return figure


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()] if figure.legends else []


def shown(panel):
    return panel.images[-1].get_array().filled(np.nan)


def test_load_gives_the_saved_tensors_their_labels(frames):
    saved = torch.load(frames.output / "results.pth")
    for path in (frames.output, frames.output / "results.pth"):
        data = package.load(path)
        assert list(data.time_ms.dims) == saved["dims"]
        np.testing.assert_array_equal(data.time_ms, saved["tensors"]["time_ms"])
        assert data.outcome.sel(impl="aten", r=4, d=2, b=1).item() == "skipped"
        assert set(data.to_dataframe().method) == {"steady_clock", ""}
    layout = package.load(frames.export("layout.pth", "--layout", "torch-householder"))
    cell = {"impl": "ksweep", "dtype": "float32", "b": 2, "d": 8, "r": 4}
    assert layout.time_ms.sel(cell).item() == pytest.approx(data.time_ms.sel(cell).item())


def test_run_returns_the_results_or_raises_the_refusal(tmp_path):
    axes = {"dtype": [torch.float32, "float64"], "mkldnn": True}
    data = package.run("matmul", tmp_path / "r", axes, fuzz=4, budget="1ms", prune=False)
    assert (data.sizes["draw"], data.m.dims, data.checked.all()) == (4, ("draw",), True)
    (panel,) = draw(data).axes
    np.testing.assert_array_equal(panel.lines[0].get_xdata(), data.m * data.k * data.n)
    assert panel.get_ylabel() == "FLOP/s"
    sound = data.drop_vars("doubts")
    assert len(draw(sound, kind="roofline").axes[0].lines) == 4  # A roof and its points, twice.
    assert draw(data, ratio="float64/float32").axes[0].get_ylabel().endswith("over float32")
    with pytest.raises(package.Error, match="did you mean 'matmul'"):
        package.run("matmull", tmp_path / "other")


def test_maps_put_each_number_in_its_cell(frames):
    data = package.load(frames.output)
    times = data.time_ms.sel(b=2, r=[1, 4]).squeeze().transpose("impl", "d", "r").values
    figure = draw(data, ratio="aten/ksweep")
    assert [panel.get_title() for panel in figure.axes[:2]] == ["b=1", "b=2"]
    panel = figure.axes[1]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["1", "4"]
    np.testing.assert_array_equal(shown(panel), times[1] / times[0])
    assert panel.images[-1].norm(1.0) == pytest.approx(0.5)
    np.testing.assert_array_equal(shown(draw(data, select="impl=aten,b=2").axes[0]), times[1])
    winners = np.where(np.isnan(times[0]), np.nan, times[1] < times[0])
    np.testing.assert_array_equal(shown(draw(data, kind="winner").axes[1]), winners)
    errors = data.error.sel(b=1, r=[1, 4]).squeeze().transpose("impl", "d", "r").values
    np.testing.assert_array_equal(
        shown(draw(data, difference="aten/ksweep").axes[0]), errors[1] - errors[0]
    )


def every_combination(states):
    """Side a has the state of its row, and side b that of its column."""
    pairs = np.array(list(itertools.product(states, states)), object)
    grid = pairs.reshape(len(states), len(states), 2, 2)
    dims, outcomes = ("m", "n", "impl"), grid[..., 0]
    times = np.where(outcomes == "ok", 1.0, np.nan)
    variables = {"outcome": outcomes, "inferred": grid[..., 1].astype(bool), "time_ms": times}
    sizes = range(1, len(states) + 1)
    return xarray.Dataset(
        {name: (dims, values) for name, values in (variables | {"error": 0 * times}).items()},
        {"m": sizes, "n": sizes, "impl": ["a$", r"$\b"]},
        {"scenario": "$x"},
    )


@pytest.mark.filterwarnings("ignore")
def test_every_combination_of_outcomes_draws_and_has_its_own_look():
    data = every_combination(STATES)
    assert len(legend(draw(data))) == len(STATES) - 1
    looks = {marks.letters_of([state]) for state in STATES[1:]}
    assert len(looks) == len(STATES) - 1
    entries = legend(draw(data, ratio=r"a$/$\b"))
    assert len(entries) == len(STATES) ** 2 - 1
    assert {"a$: out of memory", r"$\b: timeout (inferred)", "both: wrong answer"} <= set(entries)
    pair = r"a$/$\b"
    for states in (STATES, STATES[:1], STATES[2:3], STATES[6:7], STATES[7:8]):
        for options in (
            {"kind": "winner"},
            {"kind": "curves"},
            {"ratio": pair},
            {"difference": pair},
            {"speedup": "a$"},
            {"speedup": "a$", "kind": "heat"},
        ):
            assert draw(every_combination(states), **options).get_suptitle().startswith("$x: ")


@pytest.mark.skipif(not P100_SWEEP, reason="KSWEEP_P100_SWEEP names no benchmark_fwdbwd.pth")
def test_the_p100_sweep_has_twelve_panels_under_its_authors_name():
    figure = draw(package.load(P100_SWEEP), ratio="aten/ksweep")
    assert [panel.get_title() for panel in figure.axes[:-1]] == [f"b={2**i}" for i in range(12)]
    assert "aten over torch-householder" in figure.get_suptitle()


def test_the_command_writes_each_format(frames):
    frames.env["KSWEEP_PYTHON"] = sys.executable
    for name, start in (("a.svg", b"<?xml"), ("a.PDF", b"%PDF")):
        frames("plot", "run", "-o", name)
        assert (frames.directory / name).read_bytes().startswith(start)
    message = frames.refusal("plot", "run", "-o", "a.png", "-x", "q")
    assert "no axis 'q'; choose from impl, r, d, b" in message
    assert not (frames.directory / "a.png").exists()


class Intruder:
    def __reduce__(self):
        return os.mkdir, ("intruded",)


def test_what_is_no_result_is_named_and_never_run(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for content, message in (
        ({"weights": torch.ones(1)}, r"holds the keys \['weights'\]"),
        (torch.ones(1), "holds a Tensor"),
        ({"format": 2}, "has format 2"),
        ({"header": (1,), "tensors": ()}, "is not a result"),
        (Intruder(), "not a file of plain tensors"),
    ):
        torch.save(content, "f.pth")
        with pytest.raises(package.Error, match=message):
            package.load("f.pth")
    assert os.listdir() == ["f.pth"]
    data = package.load(frames.output)
    for options, message in (
        ({"ratio": "aten/wy"}, "impl has ksweep, aten"),
        ({"value": "time"}, "choose from time_ms"),
        ({"select": "b=3"}, "choose from 1, 2"),
        ({"kind": "roofline"}, "count both"),
    ):
        with pytest.raises(package.Error, match=message):
            draw(data, **options)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.skipif(not BROWSER, reason="neither Chromium nor Chrome is installed")
def test_the_report_in_a_browser(ksweep):
    label = "<script>document.write('x')</script><b>"
    ksweep.env["KSWEEP_PYTHON"] = sys.executable
    ksweep.run(FAULTS, n="4,64", mode="pass,throw", label=f"plain,{label}", status=1)
    ksweep("plot", "run", "-o", "report.html")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = [
        BROWSER,
        "--headless",
        "--no-sandbox",
        *offline,
        f"--user-data-dir={ksweep.directory}/b",
    ]
    url, shot = (ksweep.directory / "report.html").as_uri(), ksweep.directory / "shot.png"
    quiet = {"stderr": subprocess.DEVNULL, "timeout": 300}
    page = Page(subprocess.check_output([*browser, "--dump-dom", url], text=True, **quiet))
    assert "img" in page.tags and not {"script", "b"} & set(page.tags)
    assert {label, "Failures", "Provenance", "steady_clock"} <= set(page.texts)
    assert any(text.startswith("=bad") for text in page.texts)
    subprocess.check_output(
        [*browser, f"--screenshot={shot}", "--window-size=1200,1800", url], **quiet
    )
    blue = matplotlib.colors.to_rgb(style.COLOURS[0])
    assert math.isclose(np.abs(imread(shot)[..., :3] - blue).sum(-1).min(), 0, abs_tol=0.05)


def doubtful_cases():
    columns = {"time_ms": [2.0, 3.0, 4.0], "q1_ms": [1.9, 2.0, np.nan], "q3_ms": [5.0, 3.1, np.nan]}
    columns |= {"outcome": ["ok"] * 3, "doubts": ["", "unchecked", "unsteady"]}
    variables = {name: ("case", values) for name, values in columns.items()}
    return xarray.Dataset(
        variables,
        {"case": [0, 1, 2], "m": ("case", [8, 16, 8]), "k": ("case", [1, 1, 2])},
        {"scenario": "s"},
    )


def test_bars_span_the_quartiles_and_doubts_are_marked():
    figure = draw(doubtful_cases(), kind="curves")
    panel = figure.axes[0]
    bars = panel.containers[0][2][0].get_segments()
    assert [list(bar[:, 0]) for bar in bars[:2]] == [
        pytest.approx([1.9, 5]),
        pytest.approx([2, 3.1]),
    ]
    rings = {
        line.get_marker(): list(line.get_xdata())
        for line in panel.lines
        if line.get_markersize() == 10
    }
    assert rings == {"o": [4], "s": [3]}
    for kind in ("curves", "heat"):
        assert {"in doubt: unsteady", "in doubt: unchecked"} == set(
            legend(draw(doubtful_cases(), kind=kind))
        )


@pytest.mark.parametrize("kind", ["curves", "heat"])
def test_a_shared_gpu_is_a_doubt_in_figures_too(kind):
    data = doubtful_cases().assign(doubts=("case", ["shared GPU,unsteady", "", ""]))
    assert "in doubt: shared GPU" in legend(draw(data, kind=kind))


def test_listed_cases_are_labelled_by_their_name_or_shape():
    def ticks(data):
        return [label.get_text() for label in draw(data, kind="curves").axes[0].get_yticklabels()]

    assert ticks(doubtful_cases()) == ["m=8 k=1", "m=16 k=1", "m=8 k=2"]
    assert ticks(doubtful_cases().assign_coords(layer=("case", ["q", "k", "v"]))) == ["q", "k", "v"]


def test_a_title_has_the_axes_that_do_not_vary():
    title = draw(doubtful_cases().expand_dims({"pass": ["fwd"]})).get_suptitle()
    assert "pass=fwd" in title.splitlines()
