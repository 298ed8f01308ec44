"""The answer with which an HTML report opens."""

import html
import json
import re

from ksweep._plot import main
from ksweep._plot.view import Request
from product import INSTANT


def race(ksweep, *flags, **axes):
    """An arm takes as many milliseconds as its value of `slow`. Past `kink`, the inverse."""
    statement = f"--stmt={', '.join(axes)}"
    ksweep.run(statement, "--env", f"e={INSTANT}", "--samples", 12, *flags, **axes)


def plant(ksweep, case, **changes):
    header, *records = ksweep.journal()
    for record in records:
        if case.items() <= record["case"].items():
            record.update(changes)
    ksweep.rewrite_journal([header, *records])


def opening(path, **flags):
    """The HTML before the first figure."""
    page = main.render(Request(str(path), "r.html", **flags), "html").decode()
    return page.partition("<img")[0]


def sentences(page):
    """With each factor rounded, since the times have noise."""
    lines = map(html.unescape, re.findall("<li>(.*?)</li>", page))
    return [re.sub(r"\d+\.\d+(?=x)", lambda m: f"{float(m[0]):.2g}", line) for line in lines]


def test_it_says_who_won_where_and_by_how_much_as_compare_does(ksweep):
    race(ksweep, "--compare", "slow", slow="4,2", kink=2, n="1,2,3")
    page = opening(ksweep.output)
    assert sentences(page) == [
        "slow=2 is the fastest at 2 of 3 shapes (where n is 1 or 2), by 2x over the next fastest.",
        "slow=4 is the fastest at 1 of 3 shapes (n=3), by 2x over the next fastest.",
        "No case failed.",
        "No time is in doubt.",
    ]
    printed = " ".join(ksweep("compare", "run", "--speedup").stdout.split())
    rows = [re.findall("<t[dh]>(.*?)</t", row) for row in re.findall("<tr>.*?</tr>", page)]
    assert len(rows) > 4
    assert " ".join(" ".join(map(" ".join, rows)).split()) in printed


def test_a_tie_a_doubt_or_a_wrong_answer_is_no_win(ksweep):
    race(ksweep, slow="2.0,1.0,1.005", n="1,2,3,4")
    plant(ksweep, {"slow": 1.005, "n": 2}, outcome="timeout")
    plant(ksweep, {"slow": 1.0, "n": 2}, checked=False)
    plant(ksweep, {"slow": 1.0, "n": 3}, outcome="wrong")
    plant(ksweep, {"slow": 1.005, "n": 3}, outcome="crash")
    plant(ksweep, {"n": 4}, outcome="oom")
    lines = sentences(opening(ksweep.output, over="slow"))
    assert lines[:6] == [
        "slow=1.0 seems ahead at 1 of 4 shapes (n=2), by 2x, but a time there is in doubt."
        " Beware that it gave a wrong answer at 1 other shape.",
        "Only slow=2.0 has a time at 1 of 4 shapes (n=3), so it has nothing to beat there.",
        "It is too close to call at 1 of 4 shapes (n=1): 1.0 or 1.005 may be the fastest.",
        "No arm has a time at 1 of 4 shapes (n=4).",
        "slow=1.0 gave a wrong answer at 1 of 4 shapes (n=3).",
        "slow=1.005 crashed at 1 of 4 shapes (n=3).",
    ]
    assert lines[-2].startswith("The arms were not interleaved")
    assert re.match(r'The doubt "unchecked" .* applies to 1 of 6 times: 1 of slow=1\.0', lines[-1])


def test_a_tie_is_no_win_whatever_the_arms_are_called(ksweep):
    race(ksweep, label="a,b,a or b", slow=1, n="1,2")
    plant(ksweep, {"label": "a or b"}, outcome="timeout")
    first = sentences(opening(ksweep.output, over="label"))[0]
    assert re.fullmatch("It is too close to call at all 2 shapes: (a or b|b or a) may .*", first)
    ksweep("compare", "run", "--over=label", "-o", "found.json")
    shapes = json.loads((ksweep.directory / "found.json").read_text())["shapes"]
    assert [(one["case"]["n"], sorted(one["fastest"])) for one in shapes] == [
        (1, ["a", "b"]),
        (2, ["a", "b"]),
    ]


def test_one_replicate_puts_an_arm_ahead_and_no_more(ksweep):
    race(ksweep, slow="2,1")
    first, second, *_ = sentences(opening(ksweep.output, over="slow"))
    assert first == "slow=1 is ahead, by 2x over the next fastest."
    assert "has not been shown to win" in second


def test_two_runs_open_with_their_change_or_with_why_they_cannot_be_compared(ksweep):
    race(ksweep, slow=1, n="1,2")
    old = ksweep.output
    race(ksweep.anew(), slow=1, n="1,2")
    timing = ksweep.journal()[1]["timing"]
    plant(ksweep, {"n": 2}, outcome="wrong")
    lines = sentences(opening(old, new=str(ksweep.output)))
    assert lines[0].startswith("Only old has a time at 1 of 2 shapes (n=2)")
    assert "new gave a wrong answer at 1 of 2 shapes (n=2)." in lines
    plant(ksweep, {"n": 1}, timing=timing | {"method": "another"})
    assert "the runs are not alike" in sentences(opening(old, new=str(ksweep.output)))[0]


def test_a_long_table_is_folded_under_one_row_for_each_arm(ksweep):
    race(ksweep, slow="2,1", n="1..20:+1")
    shown, _, folded = opening(ksweep.output, over="slow").partition("<details>")
    assert "<td>1</td><td>0</td><td>20</td><td>0</td>" in shown
    assert (shown.count("<tr>"), folded.count("<tr>") > 20) == (3, True)


def test_without_arms_or_journals_no_winner_is_named(ksweep):
    race(ksweep, slow="2,1")
    assert re.fullmatch(
        r"The 2 times run from 1 ms at slow=1 to 2 ms at slow=2\.",
        sentences(opening(ksweep.output))[0],
    )
    lines = sentences(opening(ksweep.output / "results.pth", over="slow"))
    assert lines[0].startswith("No winner is named")


def test_a_tuning_opens_with_its_choices(ksweep):
    axes = ["-aslow=2,4", "-akink=1", "-an=1,2,3", "--budget=10ms"]
    ksweep("tune", "--stmt=slow, kink, n", f"--env=e={INSTANT}", "--over=slow", *axes, "-o", "run")
    assert sentences(opening(ksweep.output))[:2] == [
        "slow=4 is the choice at 2 of 3 shapes (where n is 2 or 3)."
        " Its speed-up over the baseline is 2x.",
        "slow=2 is the choice at 1 of 3 shapes (n=1).",
    ]


def test_the_title_and_the_arms_stay_text(ksweep):
    race(ksweep, "--compare", "label", label="<i>|a_*,b", slow=1)
    ksweep("plot", "run", "--title", "<b>$x$ & co", "--size", "6x4", "-o", "r.html")
    page = (ksweep.directory / "r.html").read_text()
    assert "<h1>&lt;b&gt;$x$ &amp; co</h1>" in page and "<th>&lt;i&gt;|a_*</th>" in page
    assert "<b>" not in page and "<i>" not in page
    assert "--size '6'" in ksweep.refusal("plot", "run", "--size", "6", "-o", "r.html")
