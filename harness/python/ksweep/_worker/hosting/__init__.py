"""Runs a benchmark script, and stops at each timer for the supervisor's requests."""
