"""Instruments and their files: readings, spectra, drivers and emulators."""
