"""Sweeps, metrics, calibration and plots. Nothing here knows about radar."""
