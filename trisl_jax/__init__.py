"""Radar work-mode recognition from few labels, and the training machinery of both tracks."""

__version__ = "0.2.0"
