"""Low-probability-of-intercept waveforms from samples: simulate, train, sweep, predict."""

from typing import TYPE_CHECKING

from lpi.detection import find_pulses
from lpi.distributions import ambiguity, choi_williams, cwt
from lpi.io.readers import read_labelled, read_pulses
from lpi.io.writers import write_annotations, write_pdw_table, write_pulses
from lpi.prediction import predict
from lpi.recogniser import load
from lpi.records import Pulse
from lpi.simulator import Classes, simulate_pulse
from lpi.sweeps import score, simulate, sweep, sweep_recipe
from lpi.training import train
from lpi.transforms import axes, msst, stft, window
from lpi.waveforms import NINE, NINETEEN
from trisl_jax._host.lazy import on_first_use

if TYPE_CHECKING:
    from lpi.reports import report
    from lpi.ssvm import SelfTrainingSVC

__all__ = [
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
    "read_labelled",
    "read_pulses",
    "report",
    "score",
    "simulate",
    "simulate_pulse",
    "stft",
    "sweep",
    "sweep_recipe",
    "train",
    "window",
    "write_annotations",
    "write_pdw_table",
    "write_pulses",
]

__getattr__ = on_first_use(__name__, SelfTrainingSVC="ssvm", report="reports")
