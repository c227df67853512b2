"""Spectral calibration. `estimator.Calibrator` is its Python interface."""
