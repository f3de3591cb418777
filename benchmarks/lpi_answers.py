"""The figures of `waveforms` in docs/models.md: `predict` on the signals of benchmarks/signals.py.

    python benchmarks/lpi_answers.py [SECTION...]

Seeds under 1,000,000 served to choose the fit's settings, and no figure uses them. The summary
pools the sections that have run.
"""

import functools
import json
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import signals
from common import main, row, share
from signals import Random, Sent

import lpi
from trisl_jax.launch import runtime

FIRST_SEED = 1_000_000
TOLERANCE = 0.02
_EXACT = ("code", "shape", "mirrored")

Case = dict[str, Any]
Maker = Callable[[Random, int], tuple[Sent, np.ndarray, float]]


def _run(workdir: Path, name: str, count: int, make: Maker) -> list[Case]:
    """Each signal's truth beside its record."""
    made = [
        make(np.random.default_rng([FIRST_SEED, zlib.crc32(name.encode()), k]), k)
        for k in range(count)
    ]
    records = lpi.predict([lpi.Pulse(x, 1.0, is_row=True) for _, x, _ in made])
    cases = [
        {"labels": sent.labels, "numbers": sent.numbers, "snr_db": snr_db, "record": record}
        for (sent, _, snr_db), record in zip(made, records, strict=True)
    ]
    workdir.mkdir(parents=True, exist_ok=True)
    (workdir / f"{name}.json").write_text(json.dumps(cases, default=lambda value: value.item()))
    return cases


def _varied(names: Sequence[str], snr_db: float, **options: Any) -> Maker:
    def make(rng: Random, k: int) -> tuple[Sent, np.ndarray, float]:
        sent = signals.varied(rng, names[k % len(names)])
        return sent, signals.received(rng, sent, snr_db, samples=1200, **options), snr_db

    return make


def _of(cases: Sequence[Case], test: Callable[[Case], bool]) -> str:
    return share(np.array([test(case) for case in cases]))


def _is_closest(case: Case) -> bool:
    return case["record"]["closest"] in case["labels"]


def _is_unknown(case: Case) -> bool:
    return case["record"]["label"] == "unknown"


def _is_surely_wrong(case: Case) -> bool:
    record = case["record"]
    return record["label"] not in (*case["labels"], "unknown") and record["confidence"] >= 0.9


def _has_its_numbers(case: Case) -> bool:
    """A centre is judged against the larger of itself and the band."""

    def is_right(name: str, true: Any) -> bool:
        if (found := case["record"][name]) is None or name in _EXACT:
            return found == true
        scale = max(abs(true), case["numbers"].get("bandwidth_hz", 0) * (name == "center_hz"))
        return abs(found - true) <= TOLERANCE * scale

    return case["record"]["label"] in case["labels"] and all(
        map(is_right, *zip(*case["numbers"].items(), strict=True), strict=True)
    )


def deep(workdir: Path) -> None:
    """The varied nine and the nineteen, deep in noise: right, and answered unknown."""
    for name, names, snr_db, count in (
        ("nine at -14 dB", signals.NINE, -14, 900),
        ("nine at -10 dB", signals.NINE, -10, 900),
        ("nineteen at -10 dB", signals.NINETEEN, -10, 950),
    ):
        cases = _run(workdir, name, count, _varied(names, snr_db))
        row(name, _of(cases, _is_closest), _of(cases, _is_unknown))


def wider(workdir: Path) -> None:
    """The wider families at 5 dB: right, and with every number right too."""

    def make(rng: Random, k: int, draw: Callable[[Random], Sent]) -> tuple[Sent, np.ndarray, float]:
        return (sent := draw(rng)), signals.received(rng, sent, 5), 5

    for name, draw in signals.WIDER.items():
        cases = _run(workdir, name, 120, functools.partial(make, draw=draw))
        row(name, _of(cases, _is_closest), _of(cases, _has_its_numbers))


def multipath(workdir: Path) -> None:
    """The nineteen through strong multipath at 0 dB: right, and answered unknown."""
    cases = _run(workdir, "multipath", 380, _varied(signals.NINETEEN, 0, echoes=True))
    row(_of(cases, _is_closest), _of(cases, _is_unknown))


def numbers(workdir: Path) -> None:
    """Every class: its numbers within 2% at 5 dB, and its SNR within 1.5 dB from −6 to 20 dB."""
    cases = _run(workdir, "numbers", 660, _varied(signals.EVERY, 5))
    row("numbers", _of(cases, _has_its_numbers))
    for name in signals.EVERY:
        own = [case for case in cases if name in case["labels"]]
        if not all(map(_has_its_numbers, own)):
            row(name, _of(own, _has_its_numbers))

    def make(rng: Random, k: int, limited: bool) -> tuple[Sent, np.ndarray, float]:
        band = rng.uniform(0.4, 0.8) if limited else 1.0
        return _varied(signals.EVERY, rng.uniform(-6, 20), noise_band=band)(rng, k)

    for name, limited in (("white", False), ("band-limited", True)):
        cases = _run(workdir, name, 440, functools.partial(make, limited=limited))
        errors = [abs((case["record"]["snr_db"] or 0) - case["snr_db"]) for case in cases]
        is_given = [case["record"]["snr_db"] is not None for case in cases]
        row(f"SNR in {name} noise", share((np.array(errors) <= 1.5) & is_given))


def strangers(workdir: Path) -> None:
    """Signals of no class at 10 to 20 dB, answered unknown."""

    def make(rng: Random, k: int, kinds: Sequence[str]) -> tuple[Sent, np.ndarray, float]:
        sent, snr_db = signals.stranger(rng, kinds[k % len(kinds)]), rng.uniform(10, 20)
        return sent, signals.received(rng, sent, snr_db), snr_db

    for name, kinds in (
        ("trained", signals.TRAINED_STRANGERS),
        ("untrained", signals.NEW_STRANGERS),
    ):
        cases = _run(workdir, name, 24 * len(kinds), functools.partial(make, kinds=kinds))
        row(name, _of(cases, _is_unknown))
        for k, kind in enumerate(kinds):
            if not all(map(_is_unknown, own := cases[k :: len(kinds)])):
                row(kind, _of(own, _is_unknown))


def summary(workdir: Path) -> None:
    """Over all the sections that have run."""
    cases = [
        case for path in workdir.parent.glob("*/*.json") for case in json.loads(path.read_text())
    ]
    known = [case for case in cases if case["snr_db"] >= -6 and "unknown" not in case["labels"]]
    row("known classes from −6 dB up, answered unknown", _of(known, _is_unknown), len(known))
    row("a wrong class at 90% confidence or more", _of(cases, _is_surely_wrong), len(cases))


if __name__ == "__main__":
    runtime.configure()
    main(deep, wider, multipath, numbers, strangers, summary)
