"""Recorded logs: reading one (`log`, or `pieces`), and `playing` it to a vessel."""
