"""Every table and figure of both papers, under one protocol, with room for a row of your own."""

from trisl_jax.reproduce.run import TABLES, reproduce

__all__ = ["TABLES", "reproduce"]
