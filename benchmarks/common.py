"""What the accuracy benchmarks share: seeds, printing, and choosing sections by name."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.stats

from trisl_jax.evaluation.metrics import wilson_interval
from trisl_jax.launch import runtime

SEEDS = (0, 1, 2)


def share(hits: np.ndarray) -> str:
    """A percentage with its Wilson interval."""
    low, high = wilson_interval(hits.sum(), hits.size)
    return f"{100 * hits.mean():.1f} ({100 * low:.1f}–{100 * high:.1f})"


def over_seeds(shares: Sequence[float]) -> str:
    """The mean percentage, with the half-width of its t interval."""
    half = scipy.stats.t.ppf(0.975, len(shares) - 1) * scipy.stats.sem(shares)
    return f"{100 * np.mean(shares):.1f} ± {100 * half:.1f}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(*sections: Callable[[Path], None]) -> None:
    """Runs the sections that the command line names, or all. Runs are kept, and resume."""
    by_name = {section.__name__: section for section in sections}
    if set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Choose from: {', '.join(by_name)}")
    runtime.configure()
    for name in sys.argv[1:] or by_name:
        print(f"\n## {name}: {by_name[name].__doc__}\n", flush=True)
        by_name[name](Path("runs", Path(sys.argv[0]).stem, name))
