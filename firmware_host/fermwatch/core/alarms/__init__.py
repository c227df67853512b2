"""The monitors of limits, instruments, missing values and drift."""
