"""The linter's cache must never hide a fault."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TIDY = Path(__file__).parents[2] / ".ci" / "tidy.py"
SETTINGS = "Checks: '-*,modernize-use-{}'\nWarningsAsErrors: '*'\nHeaderFilterRegex: '.*'\n"


def database(folder, flags):
    file = str(folder / "a.cpp")
    return json.dumps([{"directory": str(folder), "file": file, "command": f"c++ {flags} {file}"}])


@pytest.mark.skipif(not shutil.which("clang-tidy-22"), reason="needs clang-tidy 22")
@pytest.mark.parametrize("changed", ["a.cpp", "a.h", ".clang-tidy", "compile_commands.json"])
def test_a_file_is_checked_again_after_any_change_that_bears_on_it(tmp_path, changed):
    (tmp_path / "a.cpp").write_text('#include "a.h"\n#ifdef BAD\nint* bad = 0;\n#endif\n')
    (tmp_path / "a.h").write_text("typedef int Count;\n")
    (tmp_path / ".clang-tidy").write_text(SETTINGS.format("nullptr"))
    (tmp_path / "compile_commands.json").write_text(database(tmp_path, ""))
    for file in tmp_path.iterdir():
        os.utime(file, (0, 0))
    counter = tmp_path / "counter"
    counter.write_text('#!/bin/sh\necho "$*" >>calls\nexec clang-tidy-22 "$@"\n')
    counter.chmod(0o755)

    def lint():
        status = subprocess.run(
            [sys.executable, TIDY, "1", "compile_commands.json", counter, "-p", ".", "{}"],
            input=b"a.cpp\n",
            cwd=tmp_path,
            env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
            check=False,
        ).returncode
        return status, (tmp_path / "calls").read_text().count("a.cpp")

    assert [lint(), lint()] == [(0, 1), (0, 1)]
    faults = {
        ".clang-tidy": SETTINGS.format("using"),
        "compile_commands.json": database(tmp_path, "-DBAD"),
    }
    (tmp_path / changed).write_text(faults.get(changed, "int* bad = 0;\n"))
    assert [lint(), lint()] == [(1, 2), (1, 3)]
