"""A page that shows a model of this track."""

from trisl_jax.evaluation.sections import Reporter
from trisl_jax.pdw import recogniser, sweeps
from trisl_jax.pdw.plots import plot_trains

REPORTER = Reporter(recogniser.load, plot_trains, recogniser.embed, sweeps.score, sweeps.simulate)
report = REPORTER.write
