"""A page that shows a model of this track."""

from lpi import recogniser, sweeps
from lpi.plots import plot_pulses
from trisl_jax.evaluation.sections import Reporter

REPORTER = Reporter(recogniser.load, plot_pulses, recogniser.embed, sweeps.score, sweeps.simulate)
report = REPORTER.write
