"""The manual's commands and examples work as printed."""

import functools
import os
import re
import subprocess
import sys
from subprocess import PIPE

import pytest
from manual import PAGES, blocks, commands_of, first_missing
from product import BUILD, KSWEEP, ROOT, with_warm_pythons


def pages(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


@pages([page for page in PAGES if {"console", "python"} & set(dict(blocks(page)))])
def test_examples(ksweep, page):
    """A block that starts with a file name in a comment is saved; the rest are run, in order."""
    (ksweep.directory / "scenarios").symlink_to(ROOT / "scenarios")
    env = ksweep.env | {
        "PATH": f"{KSWEEP.parent}:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(ksweep.directory / "cache"),
        "TRITON_INTERPRET": "1",
    }
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    run = functools.partial(subprocess.run, cwd=ksweep.directory, text=True, timeout=600)
    for language, text in blocks(page):
        if name := re.match(r"(?:#|//) ([\w/-]+\.\w+)\n", text):
            ksweep.write(name[1], text)
        elif language == "python":
            package = {"PYTHONPATH": str(BUILD / "lib/ksweep/python")}
            run([sys.executable, "-c", text], env=with_warm_pythons(env | package), check=True)
        elif language == "console":
            assert commands_of(text)
            for command in commands_of(text):
                result = run(["bash", "-c", f"exec 2>&1; {command.text}"], env=env, stdout=PIPE)
                context = f"$ {command.text}\n{result.stdout}"
                assert result.returncode == command.status, context
                assert first_missing(command.shown, result.stdout) is None, context


@pytest.mark.parametrize(
    ("shown", "is_there"),
    [
        (["impl  n  time", "...", "mine  8  1.5 ms  slower"], True),
        (["impl  size  time"], False),
        (["mine  8  1.5 ms  2.5 ms"], False),
        (["torch  8  wrong"], False),
        (["mine  8  1.5 ms", "torch  8  ok"], False),
    ],
)
def test_shown_output_may_differ_only_in_its_figures(shown, is_there):
    output = "impl  n  outcome  time\ntorch  16  ok  74 us\nmine  16  ok  118 us  undecided\n"
    assert (first_missing(shown, output) is None) == is_there


@functools.cache
def flags_of(command):
    text = subprocess.check_output([KSWEEP, command, "--help"], text=True)
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text.partition("\nExample")[0]))


@pages(PAGES)
def test_commands_that_cannot_run_here_have_real_flags(page):
    for _, text in blocks(page):
        lines = re.findall(r"(?m)^\s*(?:\$ )?ksweep (\w+) (.*)", text.replace("\\\n", ""))
        for command, words in lines:
            own = re.split(r" (?:--|#|\|\|?|&&) ", re.sub(r"'.*?'|\".*?\"", "", words))[0]
            assert set(re.findall(r"(?<!\S)--?[a-z][\w-]*", own)) <= flags_of(command), words


@pages([*PAGES, ROOT / "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    broken = []
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        text = path.read_text(errors="replace") if path.is_file() else ""
        headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", text), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
        if not path.exists() or (anchor and anchor not in anchors):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []


def test_the_tutorial_and_the_guides_can_be_read_through():
    read_through = [ROOT / "docs/tutorial.md", *ROOT.glob("docs/guides/*.md")]
    assert sum(len(page.read_text().split()) for page in read_through) < 10_000


def test_the_page_of_commands_is_current(ksweep):
    page = (ROOT / "docs/reference/commands.md").read_text()
    assert page == ksweep("--help-markdown").stdout, "`make docs` writes it again"
