"""Trials against programs that the tests do not install. Each module is run by hand."""
