"""Prints what the build needs to know of this interpreter's PyTorch, as JSON."""

import json
from pathlib import Path

import torch


def main() -> None:
    root = Path(torch.__file__).resolve().parent
    # CUDA wheels keep their libraries in packages beside torch.
    libraries = [root / "lib", *sorted(root.parent.glob("nvidia/*/lib"))]
    facts = {
        "version": str(torch.__version__),
        "root": str(root),
        "cuda": torch.version.cuda or "",
        "cxx11_abi": int(torch.compiled_with_cxx11_abi()),
        "library_dirs": ";".join(map(str, libraries)),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
