"""Whether the numbers printed for a pulse train are true: the figures of docs/fitting.md.

python benchmarks/pdw_numbers.py [SECTION...]
"""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import emitters
import numpy as np
from common import main, row, share

from trisl_jax import pdw
from trisl_jax.launch import runtime

FIRST_SEED = 2_000_000
"""Lower seeds served to develop the fit, and the tests use them."""
FEWEST_PULSES = 256
EDGE_PULSES = 16


def _answers(count: int, *, exact: bool = False) -> Iterator[tuple[emitters.Train, Any]]:
    """Every train drawn, until `count` of them are long enough and show their whole pattern."""
    model = pdw.load("modulations")
    for seed in itertools.count(FIRST_SEED):
        train = emitters.draw_train(seed, exact=exact)
        yield train, pdw.predict(train.table.reset_index(drop=True), model)[0]
        if not (count := count - _counts(train)):
            return


def _counts(train: emitters.Train) -> bool:
    return train.shows_pattern and len(train.table) >= FEWEST_PULSES


def _report(count: int, *, exact: bool) -> None:
    groups = collections.defaultdict(list)
    for train, record in _answers(count, exact=exact):
        truth = train.truth
        is_right = emitters.is_right(truth, record)
        outcome = (is_right, emitters.is_surely_wrong(truth, record), "note" in record)
        if _counts(train):
            groups["whole pattern"].append(outcome)
            groups[f"whole pattern, PRI {truth['pri']['kind']}"].append(outcome)
        else:
            groups["short" if train.shows_pattern else "part of a pattern"].append(outcome)
    row("trains", "count", "right", "surely wrong", "unknown")
    for name, outcomes in sorted(groups.items()):
        right, wrong, unknown = np.array(outcomes).T
        row(name, len(outcomes), share(right), f"{wrong.sum()}: {share(wrong)}", share(unknown))


def impaired(workdir: Path) -> None:
    """Emitters of every kind, through every receiver."""
    _report(600, exact=False)


def exact(workdir: Path) -> None:
    """The same emitters, with no error, loss, false pulse or gap."""
    _report(200, exact=True)


def timeline(workdir: Path) -> None:
    """Modes that differ only in values."""
    model, right = pdw.load("modulations"), []
    for seed in range(FIRST_SEED, FIRST_SEED + 100):
        table, starts = emitters.draw_modes(seed)
        record, *others = pdw.predict(table.reset_index(drop=True), model, timeline=True)
        found = [segment["start"] for segment in record["segments"]]
        is_counted = not others and len(found) == len(starts)
        right.append(is_counted and np.allclose(found, starts, 0, EDGE_PULSES))
    row("every edge within 16 pulses, and no other", len(right), share(np.array(right)))


if __name__ == "__main__":
    runtime.configure()
    main(impaired, exact, timeline)
