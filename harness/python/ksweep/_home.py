"""Where the compiled half of ksweep is."""

from __future__ import annotations

from pathlib import Path


def prefix() -> Path:
    """The directory that holds bin/ksweep. The package lies in its lib/ksweep/python."""
    return Path(__file__).resolve().parents[4]
