"""Starts the Python worker. Running this file puts the `ksweep` package beside it on sys.path."""

from ksweep._worker.main import main

if __name__ == "__main__":
    main()
