"""Today's code against release 0.2, on the same input: the second table of docs/speed.md.

    python benchmarks/release.py [SECTION...]

It installs the release from this clone's history, beside today's code and on today's libraries.
It needs Linux and an idle machine.
"""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import recordings
import signals
from common import TRISL, main, run_command
from duel import Contender, duel

RELEASE = "d1eaddb"
TRAIN_PULSES = 4000


def _installed(workdir: Path) -> str:
    if not (folder := workdir.resolve().parent / RELEASE).exists():
        source = f"git+{Path(__file__).resolve().parents[1].as_uri()}@{RELEASE}"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", folder, source], check=True)
    return str(folder)


def _from(folder: str, contender: Contender) -> Any:
    assert "trisl_jax" not in sys.modules, "Today's code is already imported."
    sys.path.insert(0, folder)
    return contender()


def _compare(workdir: Path, contender: Contender, turns: int) -> None:
    """Their answers are meant to differ, so each side's is printed beside its time."""
    sides = {
        "today": contender,
        "release": functools.partial(_from, _installed(workdir), contender),
    }
    today, release = duel(sides, lambda *_: True, turns=turns).values()
    print(f"  today {today.result}; the release {release.result}")
    print(f"times as fast: {release.later_s / today.later_s:.2f}\n")


def _naming_pulses() -> tuple:
    import lpi

    rng, names = np.random.default_rng(0), np.resize(signals.NINE, 900)
    sent = [signals.varied(rng, str(name)) for name in names]
    x = np.stack([signals.received(rng, own, 5, samples=1200) for own in sent])

    def right(records: list) -> str:
        return f"names {np.mean(names == [record['label'] for record in records]):.1%}"

    return lambda: lpi.predict(x, sample_rate_hz=2e8), right


def _finding_pulses() -> tuple:
    import lpi

    x, truths = recordings.lone_pulses(np.random.default_rng(0), 100, 5)
    x = np.append(x, recordings.white(np.random.default_rng(1), 9 * len(x)))
    x = np.random.default_rng(2).permutation(x.reshape(1000, -1)).ravel()
    return (
        lambda: list(lpi.find_pulses(x, sample_rate_hz=2e8)),
        lambda found: f"reports {len(found)} of {len(truths)}",
    )


def _trains(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The six modes in turn, with a fifth of their pulses missing, and their names."""
    from trisl_jax import configs, pdw

    plan = {"simulate.labelled": -(-count // 6), "data.pulses": TRAIN_PULSES, "data.missing": 0.2}
    trains = pdw.simulate(configs.load("pdw", "default", plan))[:count]
    return np.stack([own.pdw for own in trains]), np.array([own.label for own in trains])


def _naming_trains(x: np.ndarray, names: np.ndarray) -> tuple:
    from trisl_jax import pdw

    def right(records: list) -> str:
        return f"names {np.mean(names == [record['mode'] for record in records]):.1%}"

    return lambda: pdw.predict(x), right


def _timeline(x: np.ndarray) -> tuple:
    from trisl_jax import pdw

    return (
        lambda: pdw.predict(x.reshape(-1, 3), timeline=True),
        lambda records: f"finds {len(records[0]['segments'])} segments of {len(x)}",
    )


def waveforms(workdir: Path) -> None:
    """`lpi.predict` on 900 pulses of the varied nine, at 5 dB."""
    _compare(workdir, _naming_pulses, turns=1)


def detection(workdir: Path) -> None:
    """`find_pulses` on ten million samples that hold 100 pulses at 5 dB."""
    _compare(workdir, _finding_pulses, turns=5)


def trains(workdir: Path) -> None:
    """`pdw.predict` on 90 trains of 4,000 pulses."""
    _compare(workdir, functools.partial(_naming_trains, *_trains(90)), turns=3)


def timeline(workdir: Path) -> None:
    """The timeline of a million pulses, whose mode changes every 4,000. Compilation is included."""
    _compare(workdir, functools.partial(_timeline, _trains(250)[0]), turns=0)


def _commands(workdir: Path, write: Callable[[Path], None], *lines: str) -> None:
    """Each side runs the lines on the same files, with an empty compilation cache."""
    for side, path in {"today": "", "release": _installed(workdir)}.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
            environment = os.environ | {"XDG_CACHE_HOME": scratch, "PYTHONPATH": path}
            for line in lines:
                done = run_command(*TRISL, *line.split(), cwd=scratch, env=environment)
                print(f"  {side}, {line}: {done}", *done.output.splitlines()[:3], sep="\n    ")


def _as_table(x: np.ndarray) -> pd.DataFrame:
    times = np.cumulative_sum(x[:-1, 0], dtype=float, include_initial=True)
    return pd.DataFrame({"toa_us": times, "rf_mhz": x[:, 1], "pw_us": x[:, 2]}).round(4)


def table(workdir: Path) -> None:
    """`trisl pdw predict` on a CSV of five million rows, from 50 emitters that it names."""

    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)
        usual = rng.uniform([20, 4000, 1], [50, 5500, 8], (50, 1, 3))
        x = usual * rng.normal(1, 1e-3, (50, 100_000, 3))
        frame = pd.concat(_as_table(own).assign(emitter=k) for k, own in enumerate(x))
        frame.sort_values("toa_us").to_csv(folder / "table.csv", index=False)

    _commands(workdir, write, "pdw predict table.csv")


def training(workdir: Path) -> None:
    """`trisl pdw train` on five files of each of the six modes, then its score on 60 more."""
    x, names = _trains(90)

    def write(folder: Path) -> None:
        for number, (train, name) in enumerate(zip(x, names, strict=True)):
            own = folder / ("train" if np.sum(names[:number] == name) < 5 else "test") / name
            own.mkdir(parents=True, exist_ok=True)
            _as_table(train).assign(emitter=0).to_csv(own / f"{number}.csv", index=False)

    lines = "pdw train --data=train --workdir=run", "pdw sweep --model=run --data=test"
    _commands(workdir, write, *lines)


if __name__ == "__main__":
    main(waveforms, detection, trains, timeline, table, training)
