"""What a wheel builds for the user's PyTorch when it is first needed, and keeps in the cache."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ksweep import _toolchain as toolchain
from ksweep._home import Error, sources

#: The parts, which are also CMake's install components.
NATIVE = "native"  #: The scenario library, the built-in scenarios and our kernels.
SDK = "sdk"  #: The commands that compile a user's file. It takes seconds.
MOST_JOBS = 8  #: Each takes up to 2 GB.


class Build:
    """One part, for this PyTorch and these GPUs. Its directory is whole if it exists."""

    def __init__(self, part: str) -> None:
        self.part = part
        self.torch = toolchain.find_torch()
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        self._gpus = toolchain.gpu_architectures() if self.torch.cuda else ""
        self._needs_cuda = bool(self._gpus) and not hidden
        self.directory = self._directory_for(self._gpus or toolchain.WITHOUT_A_GPU)
        if self._gpus and not os.environ.get("CUDAARCHS") and not self.exists():
            self.directory = next(self._covering_builds(), self.directory)
        if not self._needs_cuda and not self.exists():
            try:
                toolchain.find_nvcc(self.torch)
            except Error:
                self.directory = self._directory_for("cpu")

    def _directory_for(self, architectures: str) -> Path:
        """Our libraries use whichever copy of a PyTorch is loaded, so environments share them."""
        identity = [
            (sources() / "digest.txt").read_text(),
            (self.torch.root / "version.py").read_text(),
            str(self.torch.root) if self.part == SDK else "",
            platform.machine(),
            *platform.libc_ver(),
        ]
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        name = f"{self.part}-{self.torch.version}-{architectures}-{digest}"
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache.absolute() / "ksweep/builds" / re.sub(r"[^\w.+-]", "-", name)

    def _covering_builds(self) -> Iterator[Path]:
        """Those for other lists of architectures that serve these GPUs, such as a login node's."""
        head, _, tail = self._directory_for("ARCHITECTURES").name.partition("ARCHITECTURES")
        for directory in sorted(self.directory.parent.glob(f"{head}*{tail}")):
            built_for = directory.name.removeprefix(head).removesuffix(tail)
            # A user's kernel may take another path on each architecture, and so needs its own.
            serves = partial(_serves, built_for, exactly=self.part == SDK)
            if all(serves(int(gpu)) for gpu in self._gpus.split(";")):
                yield directory

    def exists(self) -> bool:
        return self.directory.is_dir()

    def require_tools(self) -> None:
        toolchain.require_recent(self.torch)
        toolchain.find_compiler()
        for tool in ("cmake", "ninja"):
            toolchain.find_build_tool(tool)
        if self._needs_cuda:
            try:
                toolchain.find_nvcc(self.torch)
            except Error as error:
                raise Error(f"{error}. For the CPU alone, set CUDA_VISIBLE_DEVICES=-1") from None

    def make(self, redraws: bool) -> Path:
        """Builds it unless another process has. With `redraws`, progress stays on one line."""
        if self.exists():
            return self.directory
        self.require_tools()
        try:
            self.directory.parent.mkdir(parents=True, exist_ok=True)
            with open(f"{self.directory}.lock", "w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    _say(f"Waiting for another process, which is building {self.directory}\n")
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if not self.exists():
                    self._build(lock.fileno(), redraws)
        except OSError as error:
            raise Error(
                f"cannot build in {self.directory.parent}: {error.strerror}. Set XDG_CACHE_HOME to "
                "a folder that you can write and lock files in"
            ) from None
        return self.directory

    def _build(self, lock: int, redraws: bool) -> None:
        draft, log = Path(f"{self.directory}.draft"), Path(f"{self.directory}.log")
        shutil.rmtree(draft, ignore_errors=True)  # Of a build that was interrupted.
        shutil.copytree(sources(), draft, copy_function=shutil.copyfile)
        cmake, ninja = map(toolchain.find_build_tool, ("cmake", "ninja"))
        facts = json.dumps(toolchain.facts_for_cmake())
        configure = [cmake, "-B", "build", "-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
        steps = [[*configure, "-DKSWEEP_SUPERVISOR=OFF", f"-DKSWEEP_FACTS={facts}"]]
        if self.part == NATIVE:
            _say(f"Building C++ scenarios and kernels, once for PyTorch {self.torch.version}\n")
            jobs = min(len(os.sched_getaffinity(0)), MOST_JOBS)
            steps.append([ninja, "-C", "build", f"-j{jobs}"])
        steps.append([cmake, "--install", "build", "--component", self.part, "--prefix", "built"])
        progress, lines = _Progress(redraws), []
        try:
            variables = {**os.environ, "NINJA_STATUS": "[%f/%t] ", "CXX": toolchain.find_compiler()}
            for step in steps:
                # It holds the lock too, in case it outlives this process.
                with subprocess.Popen(
                    step,
                    cwd=draft,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    errors="replace",
                    pass_fds=[lock],
                ) as process:
                    for line in process.stdout or ():
                        lines.append(line)
                        progress.read(line)
                if process.returncode != 0:
                    log.write_text("".join(lines))
                    raise Error(
                        f"the build for PyTorch {self.torch.version} failed, as {log} shows: "
                        + _first_error("".join(lines))
                    )
            (draft / "built").rename(self.directory)
            log.unlink(missing_ok=True)
        finally:
            progress.clear()
            shutil.rmtree(draft, ignore_errors=True)


def _serves(architectures: str, gpu: int, exactly: bool) -> bool:
    """Whether code for a list such as 80-real-90 runs on a GPU of that compute capability.

    Machine code runs on later GPUs of the same major version, and PTX on all later ones. Code for
    a target such as 90a runs only on that very model.
    """
    for number, model, kind in re.findall(r"(\d+)([af]?)(-real|-virtual)?", architectures):
        is_portable = not (exactly or model) and (kind != "-real" or int(number) // 10 == gpu // 10)
        if int(number) == gpu or (is_portable and int(number) < gpu):
            return True
    return False


def _say(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def _first_error(log: str) -> str:
    """CMake's message is the indented paragraph under its heading; a compiler's is one line."""
    found = re.search(
        r"^CMake Error.*\n((?:  .*\n)+)|^(.*\b(?:error|fatal)\b.*:.*)", log, re.MULTILINE
    )
    return " ".join((found[1] or found[2] if found else log[-300:]).split())


class _Progress:
    """A bar from Ninja's counts. In a log it takes a line for each quarter."""

    def __init__(self, redraws: bool) -> None:
        self._redraws = redraws
        self._start = time.monotonic()
        self._quarters = 0

    def read(self, line: str) -> None:
        counts = re.match(r"\[(\d+)/(\d+)\] (?!Re-checking)", line)
        if counts is None:
            return
        done, total = int(counts[1]), int(counts[2])
        seconds = round(time.monotonic() - self._start)
        filled = "#" * (20 * done // total)
        bar = f"[{filled:.<20}] {done}/{total}  {seconds // 60}:{seconds % 60:02}"
        if self._redraws:
            _say(f"\r{bar}")
        elif 4 * done // total > self._quarters:
            self._quarters = 4 * done // total
            _say(f"{bar}\n")

    def clear(self) -> None:
        if self._redraws:
            _say(f"\r{'':40}\r")
