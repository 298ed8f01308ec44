"""tidy.py JOBS DATABASE COMMAND... < FILES: runs clang-tidy on the files that need it.

`{}` in the command stands for the file. A file needs no new check if it has passed with the same
tool, settings and flags, and neither the file nor anything that it includes has changed since.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ksweep" / "tidy"


@functools.cache
def digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if os.path.exists(file) else ""


def record_path(file: str, command: list[str], database: list[dict[str, str]]) -> Path:
    # For a file that the database lacks, clang-tidy borrows the flags of a neighbour.
    flags = [entry for entry in database if entry["file"] == os.path.abspath(file)] or database
    settings = [digest(str(folder / ".clang-tidy")) for folder in Path(file).parents]
    version = subprocess.check_output([command[0], "--version"], text=True)
    key = json.dumps([os.path.abspath(file), command, flags, settings, version])
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def passes(file: str, command: list[str], database: list[dict[str, str]]) -> bool:
    record = record_path(file, command, database)
    if record.exists() and all(digest(f) == d for f, d in json.loads(record.read_text()).items()):
        return True
    with tempfile.NamedTemporaryFile("r") as headers:
        started = os.path.getmtime(headers.name)
        listing = ["-sys-header-deps", "-header-include-file", headers.name]
        extra = [f"--extra-arg={word}" for flag in listing for word in ("-Xclang", flag)]
        arguments = [file if word == "{}" else word for word in command[1:]]
        if subprocess.run([command[0], *extra, *arguments], check=False).returncode != 0:
            return False
        read = {file, *headers.read().splitlines()}
    # A file that was edited during the check may not be the one that passed.
    if all(os.path.exists(f) and os.path.getmtime(f) < started for f in read):
        draft = record.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps({f: digest(f) for f in read}))
        draft.replace(record)
    return True


def main(jobs: str, database_file: str, *command: str) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    database = json.loads(Path(database_file).read_text())
    with ThreadPoolExecutor(int(jobs)) as pool:
        files = sys.stdin.read().splitlines()
        verdicts = list(pool.map(lambda file: passes(file, list(command), database), files))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
