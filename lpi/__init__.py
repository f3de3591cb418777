"""Low-probability-of-intercept waveforms from samples: simulate, train, sweep, predict."""

from typing import TYPE_CHECKING

from lpi.detection.search import find_pulses
from lpi.io.readers import read_labelled, read_pulses
from lpi.io.writers import write_annotations, write_pdw_table, write_pulses
from lpi.records import Pulse
from lpi.simulation.benchmark import Classes, simulate_pulse
from lpi.simulation.waveforms import CLASSES, NINE, NINETEEN
from lpi.track import TRACK, predict, stream
from lpi.transforms.distributions import ambiguity, choi_williams, cwt
from lpi.transforms.synchrosqueezing import axes, msst, stft, window
from trisl_jax._host.lazy import on_first_use
from trisl_jax.evaluation.frames import to_frame

if TYPE_CHECKING:
    from lpi.models.ssvm import SelfTrainingSVC

load, simulate, prepare, train = TRACK.load, TRACK.simulate, TRACK.prepare, TRACK.train
sweep, sweep_recipe, score, report = TRACK.sweep, TRACK.sweep_recipe, TRACK.score, TRACK.report

__all__ = [
    "CLASSES",
    "NINE",
    "NINETEEN",
    "Classes",
    "Pulse",
    "SelfTrainingSVC",
    "ambiguity",
    "axes",
    "choi_williams",
    "cwt",
    "find_pulses",
    "load",
    "msst",
    "predict",
    "prepare",
    "read_labelled",
    "read_pulses",
    "report",
    "score",
    "simulate",
    "simulate_pulse",
    "stft",
    "stream",
    "sweep",
    "sweep_recipe",
    "to_frame",
    "train",
    "window",
    "write_annotations",
    "write_pdw_table",
    "write_pulses",
]

__getattr__ = on_first_use(__name__, SelfTrainingSVC="models.ssvm")
