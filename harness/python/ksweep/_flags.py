"""Python's values, as the command line spells them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any


def text_of(value: object) -> str:
    return str(value).lower() if type(value).__name__ in ("bool", "bool_") else str(value)


def items_of(value: Any) -> list[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return list(value) if several and getattr(value, "ndim", 1) != 0 else [value]


def texts_of(value: object) -> list[str]:
    return list(map(text_of, items_of(value)))


def flags_of(keywords: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in keywords.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            words += [f"{flag}={key}={item}" for key, item in value.items()]
        elif value is not None:
            words += [f"{flag}={text}" for text in texts_of(value)]
    return words
