"""Formats other than one plain table: JCAMP-DX, workbooks, and those of instrument makers."""
