"""Scenarios, sweeps and their results. docs/reference/python.md describes this package.

Importing it imports nothing heavy, so it works in any interpreter.
"""

from ksweep._analysis import compare, plot
from ksweep._home import Error
from ksweep._operators import householder_product, matrix_exp
from ksweep._results import load
from ksweep._run import run, tune
from ksweep._scenario import Skip, Workload, scenario

__all__ = [
    "Error",
    "Skip",
    "Workload",
    "compare",
    "householder_product",
    "load",
    "matrix_exp",
    "plot",
    "run",
    "scenario",
    "tune",
]
