"""The edge daemon, its command line, dashboard and demo."""

__version__ = "0.1.0"
