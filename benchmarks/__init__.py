"""Fermwatch measured beside what a skilled user would assemble. See docs/benchmarks.md."""
