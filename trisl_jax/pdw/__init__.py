"""Radar work modes from pulse descriptor words: simulate, train, sweep, predict."""

from trisl_jax.evaluation.frames import to_frame
from trisl_jax.pdw.emitters import deinterleave, score_emitters, sweep_scenes
from trisl_jax.pdw.impairments import add_false_pulses, drop_pulses
from trisl_jax.pdw.io.modes import read_modes
from trisl_jax.pdw.io.readers import read_labelled, read_trains
from trisl_jax.pdw.io.writers import write_trains
from trisl_jax.pdw.records import PulseTrain
from trisl_jax.pdw.simulation.benchmark import Modes, Scene, simulate_train
from trisl_jax.pdw.simulation.patterns import KINDS
from trisl_jax.pdw.simulation.scenes import simulate_scene
from trisl_jax.pdw.track import TRACK, predict
from trisl_jax.pdw.views import tail_mask, timestamp_mask

load, simulate, prepare, train = TRACK.load, TRACK.simulate, TRACK.prepare, TRACK.train
sweep, sweep_recipe, score, report = TRACK.sweep, TRACK.sweep_recipe, TRACK.score, TRACK.report

__all__ = [
    "KINDS",
    "Modes",
    "PulseTrain",
    "Scene",
    "add_false_pulses",
    "deinterleave",
    "drop_pulses",
    "load",
    "predict",
    "prepare",
    "read_labelled",
    "read_modes",
    "read_trains",
    "report",
    "score",
    "score_emitters",
    "simulate",
    "simulate_scene",
    "simulate_train",
    "sweep",
    "sweep_recipe",
    "sweep_scenes",
    "tail_mask",
    "timestamp_mask",
    "to_frame",
    "train",
    "write_trains",
]
