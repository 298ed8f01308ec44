"""This interpreter's PyTorch, the GPUs, and the compilers that go with them.

PyTorch is not imported, which would take seconds.
"""

from __future__ import annotations

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from ksweep._home import Error

#: A100 and H100, and later GPUs through PTX, as CMake spells them.
WITHOUT_A_GPU = "80-real;90"


class Torch(NamedTuple):
    version: str
    root: Path
    cuda: str  #: Its CUDA version, or empty.

    def home(self) -> Path:
        """What holds libtorch's include and lib. With conda that is the environment."""
        if (self.root / "include/ATen").is_dir():
            return self.root
        return (self.root / "lib/libc10.so").resolve().parents[1]

    def library_dirs(self) -> list[Path]:
        """CUDA wheels keep their libraries in packages beside torch."""
        beside = sorted(self.root.parent.glob("nvidia/*/lib"))
        return list(dict.fromkeys([self.root / "lib", self.home() / "lib", *beside]))


def find_torch() -> Torch:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise Error(f"{sys.executable} has no PyTorch; install 2.7 or later there")
    root = Path(spec.origin).parent.resolve()
    facts = runpy.run_path(str(root / "version.py"))
    return Torch(facts["__version__"], root, facts.get("cuda") or "")


def require_recent(torch: Torch) -> None:
    if [int(number) for number in re.findall(r"\d+", torch.version)[:2]] < [2, 7]:
        raise Error(
            f"C++ scenarios and ksweep's kernels need PyTorch 2.7 or later, and this is "
            f"{torch.version}; upgrade it"
        )


def _output_of(*command: str) -> str:
    if shutil.which(command[0]) is None:
        return ""
    return subprocess.run(command, capture_output=True, errors="replace").stdout


def gpu_architectures() -> str:
    """Those of this machine's GPUs, such as 89;120, unless CUDAARCHS names others."""
    if named := os.environ.get("CUDAARCHS"):
        return named
    listed = _output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    found = re.findall(r"^(\d+)\.(\d)$", listed, re.MULTILINE)
    return ";".join(sorted({major + minor for major, minor in found}, key=int))


def find_nvcc(torch: Torch) -> str:
    """The first of PyTorch's major version of CUDA."""
    if not torch.cuda:
        raise Error(f"PyTorch {torch.version} has no CUDA")
    major = torch.cuda.partition(".")[0]
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    candidates = [
        os.environ.get("CUDACXX"),
        *(f"{home}/bin/nvcc" for home in homes if home),
        str(torch.root.parent / f"nvidia/cu{major}/bin/nvcc"),
        shutil.which("nvcc"),
        *map(str, sorted(Path("/usr/local").glob("cuda*/bin/nvcc"))),
    ]
    others = []
    for nvcc in filter(None, candidates):
        if release := re.search(r"release ((\d+)\.\d+)", _output_of(nvcc, "--version")):
            if release[1] == "12.0":  # It would silently lose fields of a user's Workload.
                others.append(f"{nvcc} is of CUDA 12.0, which miscompiles designated initializers")
            elif release[2] == major:
                return nvcc
            else:
                others.append(f"{nvcc} is of CUDA {release[1]}")
    # Before CUDA 13, NVIDIA's wheel of that name has no nvcc.
    command = (
        f"pip install 'cuda-toolkit[nvcc,cccl]=={torch.cuda}.*'"
        if int(major) >= 13
        else f"conda install -c conda-forge cuda-nvcc={torch.cuda}"
    )
    raise Error(
        f"PyTorch {torch.version} needs the nvcc of CUDA {major}, and "
        f"{others[0] if others else 'there is none'}; run `{command}`, or set CUDA_HOME to the "
        f"CUDA {major} Toolkit"
    )


def find_compiler() -> str:
    """As CXX would name it."""
    named = os.environ.get("CXX", "").strip()
    for command in [named] if named else ["c++", "g++", "clang++"]:
        if shutil.which(command.split()[0]):
            return command
    raise Error(
        "C++ scenarios and ksweep's kernels need a C++20 compiler, and "
        + (f"CXX={named} is not a program" if named else "none is on PATH")
        + "; install g++ 11 or later (`apt install g++`, or `conda install -c conda-forge gxx`), "
        "or name one in CXX"
    )


def find_build_tool(name: str) -> str:
    """pip installs these with ksweep, in an environment that may not be on PATH."""
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")]
    if found := shutil.which(name, path=os.pathsep.join(folders + os.get_exec_path())):
        return found
    raise Error(
        f"building for this PyTorch needs {name}; run {sys.executable} -m pip install {name}"
    )


def facts_for_cmake() -> dict[str, str]:
    torch = find_torch()
    require_recent(torch)
    try:
        nvcc, cpu_reason = find_nvcc(torch), ""
    except Error as error:
        nvcc, cpu_reason = "", str(error)
    return {
        "torch_version": torch.version,
        "torch_root": str(torch.root),
        "torch_include": str(torch.home() / "include"),
        "torch_cuda": torch.cuda,
        "python_include": sysconfig.get_path("include"),
        "torch_library_dirs": ";".join(map(str, torch.library_dirs())),
        "nvcc": nvcc,
        "cpu_reason": cpu_reason,
        "gpu_architectures": gpu_architectures() or WITHOUT_A_GPU,
        "without_a_gpu": WITHOUT_A_GPU,
    }
