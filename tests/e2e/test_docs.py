"""The manual's commands and examples work as printed."""

import re
import shlex
import subprocess
import sys

import pytest
from product import BUILD, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"console", "python"} & set(dict(blocks(page)))],
    ids=lambda page: page.name,
)
def test_examples(ksweep, page):
    """A block that starts with a file name in a comment is saved; the rest are run, in order."""
    (ksweep.directory / "scenarios").symlink_to(ROOT / "scenarios")
    ksweep.env["XDG_CACHE_HOME"] = str(ksweep.directory / "cache")
    ksweep.env["TRITON_INTERPRET"] = "1"
    for language, text in blocks(page):
        if name := re.match(r"(?:#|//) ([\w-]+\.\w+)\n", text):
            (ksweep.directory / name[1]).write_text(text)
        elif language == "python":
            env = ksweep.env | {"PYTHONPATH": str(BUILD / "lib/ksweep/python")}
            subprocess.run([sys.executable, "-c", text], cwd=ksweep.directory, env=env, check=True)
        elif language == "console":
            commands = re.findall(r"^\$ \S*ksweep (.*)", text, re.MULTILINE)
            assert commands
            for command in commands:
                ksweep(*shlex.split(command))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        text = (page.parent / target if target else page).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
        assert not anchor or anchor in anchors
