"""Writes the parts of the simulated GPU that follow from other files.

generate.py libraries OUTPUT TORCH_LIB CUDA_INCLUDE: PyTorch's calls of cuBLAS, cuSOLVER and CUPTI
generate.py kernels OUTPUT FILE.cu...: their __global__ functions, without the launches around them
"""

import re
import subprocess
import sys
from pathlib import Path

HEADERS = ("cublas_api.h", "cublasLt.h", "cusolverDn.h")
CUPTI_KEPT = {
    "cuptiGetVersion",
    "cuptiGetCallbackName",
    "cuptiGetResultString",
    "cuptiActivityGetNextRecord",
}


def imported_by_torch(folder: Path) -> set[str]:
    files = [folder / f"libtorch_{part}.so" for part in ("cpu", "cuda", "cuda_linalg")]
    symbols = subprocess.check_output(["nm", "-Du", *files], text=True)
    return set(re.findall(r"\b(?:cublas|cusolverDn|cupti)\w+", symbols))


def body(name: str, parameters: list[str], failure: str) -> str:
    names = [re.findall(r"\w+", parameter)[-1] for parameter in parameters]
    pointers = [n for n, parameter in zip(names, parameters, strict=True) if "*" in parameter]
    if "Create" in name:
        return f"*reinterpret_cast<void**>({names[0]}) = new LibraryHandle;"
    if "Destroy" in name:
        return f"delete reinterpret_cast<LibraryHandle*>({names[0]});"
    if "SetStream" in name:
        return f"stream_of_handle({names[0]}) = {names[1]};"
    if re.search("Get(Math|Pointer)Mode", name):
        return f"*{names[1]} = {{}};"
    if "Heuristic" in name:
        return f"*{names[-1]} = 1;"
    if "bufferSize" in name:
        return "".join(f"*{n} = 64;" for n in pointers if re.search("(?i)lwork|workspace", n))
    if re.search("Set|Get", name):
        return ""
    stream = "stream" if "stream" in names else f"stream_of_handle({names[0]})"
    sizes = [n for n in names if n in ("m", "n", "k", "batchCount")]
    work = " * ".join(["1.0", *sizes]) if re.search("(?i)gemm", name) else "0"
    statuses = [n for n in pointers if re.fullmatch("(?i)(dev|d_)?info", n)]
    launch = f'if (!launch_for_library("{name}", {stream}, {work})) return {failure};'
    return launch + "".join(f"if ({n}) *on_host({n}) = 0;" for n in statuses)


def libraries(torch: Path, include: Path) -> str:
    wanted = imported_by_torch(torch)
    text = "".join((include / header).read_text() for header in HEADERS)
    text = re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", text)
    lines = [f"#include <{header}>" for header in ("cublas_v2.h", *HEADERS[1:])]
    lines += ['#include "tests/simulated_gpu/libraries.h"', "using namespace ksweep::simulated;"]
    declaration = r"(cublas|cusolver)Status_t\s+(?:\w+API\s+)?(\w+)\s*\(([^()]*)\)\s*;"
    for library, name, listed in re.findall(declaration, text):
        if name in wanted:
            failure = f"{library.upper()}_STATUS_EXECUTION_FAILED"
            code = body(name, listed.split(","), failure)
            lines.append(f"{library}Status_t {name}({listed}) {{ {code} return {{}}; }}")
    # Weak, so that those which cupti.cpp defines win.
    for name in sorted(name for name in wanted - CUPTI_KEPT if name.startswith("cupti")):
        lines.append(f'extern "C" [[gnu::weak]] int {name}() {{ return 0; }}')
    return "\n".join(lines) + "\n"


def kernels(*sources: Path) -> str:
    function = r"(?ms)^(?:template <[^\n]*>\n)?__global__.*?^}\n"
    return "".join(found for file in sources for found in re.findall(function, file.read_text()))


if __name__ == "__main__":
    output, *inputs = map(Path, sys.argv[2:])
    output.write_text(libraries(*inputs) if sys.argv[1] == "libraries" else kernels(*inputs))
