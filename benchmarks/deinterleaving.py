"""The figures of docs/emitters.md.

    python benchmarks/deinterleaving.py [SECTION...]

Seeds under 1,000,000 served to choose the settings, and no figure uses them.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import emitters
import numpy as np
import pandas as pd
import recordings
from common import main, row, share
from sklearn.cluster import HDBSCAN

from trisl_jax import pdw
from trisl_jax.launch import runtime
from trisl_jax.pdw.deinterleaving import scores
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS
from trisl_jax.survey import survey

FIRST_SEED = 1_000_000
SIZES = range(2, 31)
CLUSTER_SIZES = (10, 20, 40)

Sorter = Callable[[pd.DataFrame], np.ndarray]


def _scenes(each: int, first_seed: int = FIRST_SEED, **options: Any) -> Iterator[pd.DataFrame]:
    return (
        pdw.simulate_scene((first_seed, n, k), n, **options) for n in SIZES for k in range(each)
    )


def _hdbscan(size: int) -> Sorter:
    def sort(table: pd.DataFrame) -> np.ndarray:
        x = table.assign(pw_us=np.log(table["pw_us"])).filter(["rf_mhz", "pw_us", "aoa_deg"])
        return HDBSCAN(size, copy=True).fit_predict((x - x.mean()) / x.std())

    return sort


def _matches(tables: Iterable[pd.DataFrame], sort: Sorter) -> list[np.ndarray]:
    each = [scores.matches(table["emitter"].to_numpy(), sort(table)) for table in tables]
    return [np.concatenate(flags) for flags in zip(*each, strict=True)]


def _report(name: str, tables: Iterable[pd.DataFrame], sort: Sorter = pdw.deinterleave) -> None:
    is_found, is_ghost = _matches(tables, sort)
    row(name, share(is_found), share(is_ghost), len(is_found))


def _without(tables: Iterable[pd.DataFrame], *columns: str) -> Iterator[pd.DataFrame]:
    return (table.drop(columns=list(columns)) for table in tables)


def _quantised(table: pd.DataFrame) -> pd.DataFrame:
    steps = {"toa_us": 0.5, "rf_mhz": 4, "pw_us": 0.1, "aoa_deg": 360 / 128, "amplitude_db": 1}
    return table.assign(
        **{name: (table[name] / step).round() * step for name, step in steps.items()}
    )


def scenes(workdir: Path) -> None:
    """Scenes of 2 to 30 emitters: found, ghosts, and how many emitters there were."""
    _report("all five columns", _scenes(4))
    _report("no angle", _without(_scenes(4), "aoa_deg"))
    _report("no amplitude", _without(_scenes(1), "amplitude_db"))
    _report("neither", _without(_scenes(1), "aoa_deg", "amplitude_db"))
    _report("three times the errors", _scenes(1, errors=3))
    _report("quantised", map(_quantised, _scenes(1)))
    _report("50% missing, 30% false", _scenes(1, missing=0.5, false=0.3))
    plain: dict[str, Any] = {"pri_kinds": ("constant", "stagger"), "scanning": 0, "false": 0}
    tables = (pdw.simulate_scene((FIRST_SEED, k), 2 + k % 4, **plain) for k in range(120))
    _report("arrival times alone", (table[["toa_us", "emitter"]] for table in tables))
    row(pdw.score_emitters(list(_scenes(1))))


def peer(workdir: Path) -> None:
    """HDBSCAN on standardised RF, log PW and angle, at its best cluster size on other seeds."""
    for name, dropped in (("all five columns", ()), ("no angle", ("aoa_deg",))):
        tuning = list(_without(_scenes(1, first_seed=0), *dropped))[2:17:4]
        size = max(CLUSTER_SIZES, key=lambda size: _matches(tuning, _hdbscan(size))[0].mean())
        _report(f"{name}, size {size}", _without(_scenes(1), *dropped), _hdbscan(size))


def kinds(workdir: Path) -> None:
    """Found emitters of 256 pulses or more with all three kinds closest, given, or one wrong."""
    model, closest, right, wrong = pdw.load(), [], [], []
    for table in _scenes(2):
        truth = table["emitter"].to_numpy()
        f1 = scores.f1_table(truth, pdw.deinterleave(table))
        for record in pdw.predict(table.drop(columns="emitter"), model):
            own = f1[:, int(record["emitter"] or 0)]
            if own.max() >= scores.FOUND_F1 and (rows := truth == own.argmax()).sum() >= 256:
                true = table["true_mode"][rows].iloc[0].split("/")
                labels = [record[name]["label"] for name in PARAMETERS]
                closest.append([record[name]["closest"] for name in PARAMETERS] == true)
                right.append(labels == true)
                wrong.append(
                    any(a not in (b, "unknown") for a, b in zip(labels, true, strict=True))
                )
    row(*(share(np.array(hits)) for hits in (closest, right, wrong)), len(right))


def lone(workdir: Path) -> None:
    """One emitter that stays one, from benchmarks/emitters.py, which shares no code with ours."""

    def is_one(table: pd.DataFrame) -> bool:
        return np.sum(np.bincount(pdw.deinterleave(table) + 1)[1:] >= MIN_PULSES) <= 1

    seeds = range(FIRST_SEED, FIRST_SEED + 400)
    sets = {
        "any kinds and receiver": (emitters.draw_train(s, most_pulses=20_000).table for s in seeds),
        "two to five modes in turn": (emitters.draw_modes(s)[0] for s in seeds[:200]),
        "50% missing and 50% false": (
            pdw.simulate_scene(s, 1, missing=0.5, false=0.5) for s in seeds
        ),
    }
    for name, tables in sets.items():
        row(name, share(np.array([is_one(t.reset_index(drop=True)) for t in tables if len(t)])))


def wideband(workdir: Path) -> None:
    """Wideband scenes through `survey`: the right waveform, and a constant PRI within 1%."""
    right, extra = [], 0
    for k in range(12):
        x, truths = recordings.wideband_scene(np.random.default_rng([FIRST_SEED, 16, k]))
        records = survey(x, sample_rate_hz=1e8)
        extra += len(records) - len(centres := {truth.centre for truth in truths})
        for centre in centres:
            own = [truth for truth in truths if truth.centre == centre]
            pri_us = (own[-1].start - own[0].start) / (len(own) - 1) / 100
            right.append(
                any(
                    record["waveform"]["label"] == own[0].label
                    and abs((record["waveform"]["center_hz"] or np.inf) - centre * 1e8) < 3e6
                    and (record["pri"] or {}).get("label") == "constant"
                    and abs(record["pri"]["mean"] / pri_us - 1) < 0.01
                    for record in records
                )
            )
    row(share(np.array(right)), f"{len(right)} emitters", f"{extra} more records than that")


def _seconds(sort: Sorter, table: pd.DataFrame) -> float:
    capture, started = table.drop(columns=["emitter", "true_mode"]), time.perf_counter()
    sort(capture)
    return time.perf_counter() - started


def speed(workdir: Path) -> None:
    """Seconds for 30,000 pulses, ours and HDBSCAN's, in five scenes; then ours as captures grow."""
    tables = [pdw.simulate_scene((FIRST_SEED, k), 24, seconds=0.6)[:30_000] for k in range(5)]
    sorters = (pdw.deinterleave, _hdbscan(20))
    ours, theirs = np.sum([[_seconds(sort, table) for sort in sorters] for table in tables], axis=0)
    row(f"{ours / 5:.2f}", f"{theirs / 5:.2f}", f"{theirs / ours:.1f} times")
    long = pdw.simulate_scene((FIRST_SEED, 0), 24, seconds=50)
    for pulses in (30_000, 300_000, 3_000_000):
        row(len(long[:pulses]), f"{_seconds(pdw.deinterleave, long[:pulses]):.2f}")
    _report("those 3 million", [long[:3_000_000]])


if __name__ == "__main__":
    runtime.configure()
    main(scenes, peer, kinds, lone, wideband, speed)
