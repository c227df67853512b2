"""Instruments in software, which speak the real bytes, and a simulated plant behind them."""
