"""The GPU benchmarks seldom get a GPU, so their own side runs here, small, on the CPU."""

import functools
import operator

import agreement
import contenders
import pytest
import speed
from duel import duel


def test_our_side_of_each_gpu_duel_runs_and_passes_its_check(monkeypatch):
    monkeypatch.setattr(speed, "SHAPES", [(2, 600)])
    small = {"STEP_BATCH": 12, "STEP_PULSES": 64, "SWEPT_PER_CLASS": 1, "SNRS_DB": (10,)}
    for name, value in small.items():
        monkeypatch.setattr(contenders, name, value)

    def result(contender):
        work, summarise = contender()
        return summarise(work())

    (_, msst, same_ridge), (_, step, same_loss), (_, sweep, _) = speed.accelerator_duels("cpu")
    ridge = result(msst[speed.OURS])
    assert same_ridge(result(msst[speed.ON_CPU]), ridge)
    assert not same_ridge(ridge, ridge[::-1])
    assert same_loss(result(step[speed.OURS]), result(step["ours, bfloat16"]))
    pulses, (accuracy,) = result(sweep[speed.OURS])
    assert pulses == 22
    assert accuracy > 0.9


def test_a_duel_times_nothing_if_the_results_differ():
    sides = {kind.__name__: functools.partial(tuple, [kind, str]) for kind in (int, float)}
    with pytest.raises(SystemExit, match="results differ"):
        duel(sides, operator.eq, turns=0)


def test_a_cpu_agrees_with_itself(capsys):
    agreement.compare("cpu", agreement.msst)
    assert capsys.readouterr().out.endswith("| 0e+00 | 0e+00 |\n")
