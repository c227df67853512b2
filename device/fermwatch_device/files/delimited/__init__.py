"""Delimited text, such as CSV.

`text` decodes the file. `sheets` then has `layout` find the table in it, and hands the `body`
below the header to `rows` or to `columns`, by the direction in which the samples run.
"""
