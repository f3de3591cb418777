"""Time-frequency planes, as JAX functions."""
