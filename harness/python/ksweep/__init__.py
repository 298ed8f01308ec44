"""What a scenario in Python needs. docs/writing.md is the guide."""

from ksweep._operators import householder_product
from ksweep._scenario import Skip, Workload, scenario

__all__ = ["Skip", "Workload", "householder_product", "scenario"]
