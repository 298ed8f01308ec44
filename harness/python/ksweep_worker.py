"""Starts a worker. Running this file puts the `ksweep` package beside it on sys.path.

Its one argument is the language that cases are called from: `python` or `cpp`.
"""

import sys

from ksweep._worker.main import main

if __name__ == "__main__":
    main(sys.argv.pop())
