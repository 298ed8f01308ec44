"""Starts `ksweep plot`. Running this file puts the `ksweep` package beside it on sys.path."""

import gc
import json
import os
import sys

from ksweep import Error

if __name__ == "__main__":
    # Collecting garbage, during the imports and at the exit, would take a third of the time.
    gc.disable()
    try:
        from ksweep._plot.main import plot
        from ksweep._plot.view import Request

        plot(Request(**json.loads(sys.argv[1])))
    except ModuleNotFoundError as missing:
        remedy = f"{sys.executable} -m pip install matplotlib xarray pandas"
        print(f"ksweep: plotting needs {missing.name}; run {remedy}", file=sys.stderr)
        sys.exit(2)
    except Error as error:
        print(f"ksweep: {error}", file=sys.stderr)
        sys.exit(2)
    os._exit(0)
