"""Radar work modes from pulse descriptor words: simulate, train, sweep, predict."""

from typing import TYPE_CHECKING

from trisl_jax._host.lazy import on_first_use
from trisl_jax.pdw.impairments import add_false_pulses, drop_pulses
from trisl_jax.pdw.io.modes import read_modes
from trisl_jax.pdw.io.readers import read_labelled, read_trains
from trisl_jax.pdw.io.writers import write_trains
from trisl_jax.pdw.patterns import KINDS
from trisl_jax.pdw.prediction import predict
from trisl_jax.pdw.recogniser import load
from trisl_jax.pdw.records import PulseTrain
from trisl_jax.pdw.simulator import Modes, Scene, simulate_train
from trisl_jax.pdw.sweeps import score, simulate, sweep, sweep_recipe
from trisl_jax.pdw.training import train
from trisl_jax.pdw.views import tail_mask, timestamp_mask

if TYPE_CHECKING:
    from trisl_jax.pdw.reports import report

__all__ = [
    "KINDS",
    "Modes",
    "PulseTrain",
    "Scene",
    "add_false_pulses",
    "drop_pulses",
    "load",
    "predict",
    "read_labelled",
    "read_modes",
    "read_trains",
    "report",
    "score",
    "simulate",
    "simulate_train",
    "sweep",
    "sweep_recipe",
    "tail_mask",
    "timestamp_mask",
    "train",
    "write_trains",
]

__getattr__ = on_first_use(__name__, report="reports")
