"""Where figures put failures and doubts, and what they draw by default. The times are made up."""

import ksweep as package
import numpy as np
import pytest
import xarray
from ksweep._plot import marks
from matplotlib.text import Text

ARMS = ["base", "mine", "other"]


def results(axis="n", values=(1, 2, 4, 8), **columns):
    """`mine` times out at the second case, and `base` runs out of memory at the last."""
    outcomes, doubts = np.full((3, 4), "ok", object), np.full((3, 4), "", object)
    outcomes[1, 1], outcomes[0, 3], doubts[2, 0] = "timeout", "oom", "unsteady"
    times = np.where(outcomes == "ok", np.outer([4, 2, 1], [1, 2, 3, 4]), np.nan)
    variables = {"outcome": outcomes, "doubts": doubts, "time_ms": times}
    variables |= {"flops_per_s": 1e9 / times, "bytes_per_s": 1e8 * times}
    variables |= {"flops_share": 0.1 / times, "bytes_share": 0.01 * times}
    return xarray.Dataset(
        {name: (("impl", axis), own) for name, own in variables.items()},
        {"impl": ARMS, axis: list(values)} | {name: (axis, own) for name, own in columns.items()},
        {"scenario": "s", "weighted": "calls" in columns},
    )


def listed(**columns):
    return results("case", range(4), **columns)


def model():
    shapes = ["8x8 8x8", "4x4 4x4", "2x2 2x2", "16"]
    return listed(op=["aten::mm"] * 3 + ["aten::neg"], shapes=shapes, calls=[9, 3, 2, 1])


def plot(*runs, **flags):
    figure = package.plot(*runs, **flags)
    figure._repr_png_()
    return figure


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def strip_of(figure):
    panel = figure.axes[0]
    (strip,) = panel.child_axes
    assert not strip.bbox.overlaps(panel.bbox)
    assert figure.bbox.contains(*strip.get_position().transformed(figure.transFigure).max)
    return strip


def letters_in(axes):
    """Each letter that is drawn, with its place."""
    known = {id(marks.failure_style([(o, False)])["marker"]): o for o in marks.LETTERS}
    return [
        (known[id(line.get_marker())], x, y)
        for line in axes.lines
        if id(line.get_marker()) in known
        for x, y in line.get_xydata()
    ]


@pytest.mark.parametrize(
    ("data", "flags", "owners"),
    [
        (results(), {}, ["impl=mine", "impl=base"]),
        (results(), {"speedup": "base"}, ["mine", "base (baseline)"]),
        (results(), {"speedup": "base", "select": "impl=base,mine"}, ["mine", "base (baseline)"]),
        (results("draw", range(4), n=[1, 2, 4, 8]), {}, ["impl=mine", "impl=base"]),
        (
            results("draw", range(4), n=[1, 2, 4, 8]),
            {"ratio": "mine/base"},
            ["mine", "base (baseline)"],
        ),
    ],
)
def test_a_failure_is_above_the_axes_in_the_row_of_its_owner(data, flags, owners):
    figure = plot(data, **flags)
    strip = strip_of(figure)
    rows = [label.get_text() for label in strip.get_yticklabels()]
    assert {(outcome, x, rows[int(y)]) for outcome, x, y in letters_in(strip)} == {
        ("timeout", 2, f"{owners[0]} failed"),
        ("oom", 8, f"{owners[1]} failed"),
    }
    assert letters_in(figure.axes[0]) == []
    assert strip.get_xlim() == figure.axes[0].get_xlim() and strip.get_xlim()[1] > 8
    assert {"timeout", "out of memory"} <= set(legend(figure))


def test_both_sides_of_a_speedup_may_fail_at_one_shape():
    data = results()
    data.outcome[1, 3] = "crash"
    found = letters_in(strip_of(plot(data, speedup="base")))
    assert {outcome for outcome, x, _ in found if x == 8} == {"crash", "oom"}


@pytest.mark.parametrize(
    ("flags", "texts"),
    [
        ({"speedup": "base"}, {"mine: timeout", "base (baseline): out of memory"}),
        ({}, {"impl=mine: timeout", "impl=base: out of memory"}),
        ({"kind": "roofline"}, {"Not drawn: impl=base: out of memory; impl=mine: timeout"}),
    ],
)
def test_rows_breakdowns_and_rooflines_have_their_failures_in_words(flags, texts):
    assert {text.get_text() for text in strip_of(plot(model(), **flags)).texts} == texts


@pytest.mark.parametrize(
    ("flags", "owners"),
    [
        ({"ratio": "mine/base"}, ["mine", "base"]),
        ({"speedup": "base", "kind": "heat"}, ["mine", "base (baseline)"]),
    ],
)
def test_a_failed_cell_is_hatched_and_says_whose_failure_it_is(flags, owners):
    figure = plot(results(), select="impl=base,mine", **flags)
    panel = figure.axes[0]
    assert panel.images[0].get_array().mask.tolist() == [[False, True, False, True]]
    assert [cells.get_hatch() for cells in panel.collections] == ["xxxx"] * 2
    assert len({tuple(cells.get_facecolor()[0]) for cells in panel.collections}) == 2
    assert sorted(letters_in(panel)) == [("oom", 3, 0), ("timeout", 1, 0)]
    assert set(legend(figure)) == {f"{owners[0]}: timeout", f"{owners[1]}: out of memory"}


def test_a_map_of_winners_shows_the_failures_of_the_losers():
    assert {"mine: timeout", "base: out of memory"} <= set(legend(plot(results(), kind="winner")))


def test_a_map_of_winners_shows_the_doubts_of_the_losers():
    data = results()
    data["doubts"][0, 2] = "contended"
    assert "in doubt: contended" in legend(plot(data, kind="winner"))


def test_no_doubt_has_the_mark_of_a_failure():
    for doubt in [*marks.DOUBT_LOOKS, "any other"]:
        look = marks.doubt_style(doubt)
        assert isinstance(look["marker"], str) and look["markerfacecolor"] == "none"
    assert legend(plot(results()))[-3:] == ["out of memory", "timeout", "in doubt: unsteady"]


def test_two_runs_show_their_change_unless_another_figure_is_named():
    old, new = (results().sel(impl=arm, drop=True) for arm in ("base", "other"))
    (panel,) = plot(old, new).axes
    assert panel.get_ylabel() == "speed-up of new over old"
    assert list(panel.lines[0].get_ydata()[:3]) == [4, 4, 4]
    assert plot(old, new, kind="curves").axes[0].get_ylabel() == "median time"


def test_the_pieces_of_a_breakdown_have_the_longest_label_that_fits():
    def texts(size):
        figure = plot(model(), select="impl=mine", size=size)
        return {text.get_text().strip() for text in figure.axes[0].findobj(Text)}

    assert {"8x8 8x8, 9 calls", "2x2 2x2, 2 calls", "at least 30 ms, 78.9%"} <= texts("12x3")
    assert "2x2 2x2, 2 calls" not in texts("3x3")
    assert {"2x2 2x2", "case 2", "#2"} & texts("3x3")


@pytest.mark.parametrize(
    ("data", "flags", "label", "sizes"),
    [
        (listed(n=[8, 1, 4, 2]), {}, "n", [1, 2, 4, 8]),
        (listed(calls=[1, 2, 3, 4], n=[8, 1, 4, 2]), {"speedup": "base"}, "n", [1, 2, 4, 8]),
        (listed(m=[1, 2, 2, 3], k=[5, 5, 6, 6]), {}, "m x k", [5, 10, 12, 18]),
        (listed(m=[1, 2, 2, 3], k=[5, 5, 6, 6]), {"x": "k"}, "k", [5, 5, 6, 6]),
        (listed(calls=[7, 2, 3, 4], n=[1, 2, 2, 3]), {"kind": "scatter"}, "n", [1, 2, 2, 3]),
        (model(), {"kind": "scatter"}, "elements", [128, 32, 8, 16]),
    ],
)
def test_listed_cases_go_against_a_size(data, flags, label, sizes):
    panel = plot(data, **flags).axes[0]
    assert (panel.get_xlabel(), list(panel.lines[0].get_xdata())) == (label, sizes)


def test_calls_is_never_the_x_axis():
    with pytest.raises(package.Error, match="calls is a weight"):
        plot(model(), x="calls")


@pytest.mark.parametrize("size", ["8x4.5", (8, 4.5)])
def test_a_title_is_plain_text_and_a_size_is_exact(size):
    title = r"From $\nothing to $5, <b>"
    figure = plot(results(), title=title, size=size, speedup="base")
    assert figure.get_suptitle().splitlines() == [title, "Above 1x is faster."]
    assert tuple(figure.get_size_inches()) == (8, 4.5)


@pytest.mark.parametrize("size", ["8", "axb", "800x600", "0x4", "nanx4", "8x4x2"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(package.Error, match=r"in inches, each from 2 to 50, such as 8x4\.5"):
        plot(results(), size=size)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"kind": "winner", "value": "flops_per_s"}, "leave out --value"),
        ({"kind": "roofline", "value": "time_ms"}, "leave out --value"),
        ({"kind": "breakdown", "value": "flops_per_s"}, "leave out --value"),
        ({"kind": "scatter", "difference": "base/mine"}, "--difference draws a map"),
    ],
)
def test_a_flag_that_the_figure_would_ignore_is_refused(flags, message):
    with pytest.raises(package.Error, match=message):
        plot(model(), **flags)


def test_an_arm_does_not_win_by_hiding_stalls_behind_its_median():
    data = results()
    data["mean_ms"] = data.time_ms.copy()
    data["doubts"][2, 2], data["mean_ms"][2, 2] = "stalls", 100
    (cells,) = plot(data, kind="winner").axes[0].images
    assert [ARMS[int(i)] for i in cells.get_array().flat] == ["other", "other", "mine", "other"]
