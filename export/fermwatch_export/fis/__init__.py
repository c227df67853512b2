"""Sugeno fuzzy systems, learnt by ANFIS."""
