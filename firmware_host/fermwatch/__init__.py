"""The edge daemon, its command line, dashboard and demo."""

__version__ = "0.2.0"
