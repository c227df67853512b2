"""What models of a table share, whatever their family: data, intervals, domain and search."""
