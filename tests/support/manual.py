"""Reads the manual's examples, and holds a command's output against what a page shows."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

NUMBER = r"(?<![\w.])[-+]?\d[\d,.]*(?:e[-+]?\d+)?(?:%|x| ?(?:[mun]?s|min|[KMGT]i?B|B)\b)?"
# What differs between machines, or by chance between runs, and the word that stands for it.
VARYING = {
    r"on the CPU \(.*?\)(?=[,.]|$)": "on the CPU",
    r"PyTorch \d\S*": "PyTorch",
    r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b": "0",
    NUMBER: " NUMBER ",
    r"\b(?:faster|slower|same|undecided)\b": "VERDICT",
}


@dataclass
class Command:
    text: str
    shown: list
    status: int = 0


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands_of(console):
    """`$ echo $?` gives the exit status of the command before it, which is otherwise 0."""
    commands = []
    for piece in re.split(r"^\$ ", console, flags=re.MULTILINE)[1:]:
        text, *shown = piece.replace("\\\n", "").splitlines()
        if text == "echo $?":
            commands[-1].status = int(shown[0])
        else:
            commands.append(Command(text, shown))
    return commands


def shape(line):
    for pattern, word in VARYING.items():
        line = re.sub(pattern, word, line)
    return re.findall(r"\w+", line)


def first_missing(shown, output):
    """The first shown line that the output lacks. A page may leave out lines and words."""

    def holds(line, words):
        rest = iter(shape(line))
        return all(word in rest for word in words)

    lines = iter(output.splitlines())
    for wanted in shown:
        if (words := shape(wanted)) and not any(holds(line, words) for line in lines):
            return wanted
    return None
