"""Sorting a capture's pulses by emitter. docs/emitters.md describes the method."""
