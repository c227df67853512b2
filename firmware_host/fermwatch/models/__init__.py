"""Model files: their card, and the one runner for all families."""
