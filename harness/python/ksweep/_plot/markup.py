"""Pieces of HTML. All text is escaped here, since labels come from users."""

from __future__ import annotations

import re
from collections.abc import Iterable
from html import escape

MOST_ROWS = 10_000


def table(titles: Iterable[str], rows: list[list[str]]) -> str:
    def line(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = line(titles, "th") + "".join(line(row, "td") for row in rows[:MOST_ROWS])
    more = len(rows) - MOST_ROWS
    rest = f"<p>And {more:,} more, which an export has.</p>" if more > 0 else ""
    return f"<div><table>{body}</table></div>{rest}" if rows else "<p>None.</p>"


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line.strip())}</p>" for line in lines)


def bullets(lines: Iterable[str]) -> str:
    items = (re.sub("`([^`]+)`", r"<code>\1</code>", escape(line)) for line in lines)
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"


def folded(title: str, html: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{html}</details>"
