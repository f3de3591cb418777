"""Recipes for pulse trains."""
