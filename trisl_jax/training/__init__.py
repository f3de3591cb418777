"""The one trainer, as functions: make a state, take a step. Nothing here knows about radar."""

from trisl_jax.training.step import State, Trainer, build_trainer, initial_state, make_step

__all__ = ["State", "Trainer", "build_trainer", "initial_state", "make_step"]
