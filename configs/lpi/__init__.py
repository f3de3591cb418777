"""Recipes for waveforms."""
