"""The config file: its records (`node`, `vessel`, `broker`), and reading it (`loading`)."""
