"""Us against the peers: the first table of docs/speed.md.

    python benchmarks/speed.py [SECTION...]

It needs Linux, the `bench` extra and an idle machine. The section `gpu` also needs the `cuda`
extra and CuPy, and runs only if it is named.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import contenders as sides
import numpy as np
from common import TRISL, main, run_command
from duel import Agreement, Contender, Timing, duel

SHAPES = ((64, 1200), (1, 200_000))
OURS, ON_CPU, PEER = "ours", "ours on the CPU", "peer"
COMPILED = {"torch.compile": partial(sides.torch_step, compiled=True)}


def _ratio(what: str, ratio: float, target: str) -> None:
    print(f"{what}: {ratio:.2f} (target {target})\n", flush=True)


def _same_ridge(ours: np.ndarray, theirs: np.ndarray, rows: int = 0) -> bool:
    return np.mean(np.abs(ours - theirs) <= rows) > 0.99


def _same_loss(ours: float, theirs: float) -> bool:
    """The weights and the batch are the same, and the random masks are not."""
    return abs(ours / theirs - 1) < 0.01


def _same_curve(ours: tuple, theirs: tuple) -> bool:
    return np.allclose(ours[1], theirs[1], atol=0.02)


def _faster(timings: dict[str, Timing], peer: str, ours: str = "ours") -> float:
    return timings[peer].later_s / timings[ours].later_s


def squeeze(workdir: Path) -> None:
    """One squeeze against ssqueezepy's `ssq_stft`, and six against one; 129 rows, float32."""
    for shape in SHAPES:
        ours = {"ours": partial(sides.msst, shape, 1)}
        timings = duel(ours | {"peer": partial(sides.ssqueezepy, shape)}, _same_ridge, turns=15)
        _ratio(f"{shape}, times faster", _faster(timings, "peer"), "6 or more")
        six = {"six": partial(sides.msst, shape, 6)}
        timings = duel(ours | six, partial(_same_ridge, rows=2), turns=15)
        _ratio(f"{shape}, six over one", _faster(timings, "six"), "1.5 or less")


def long_signal(workdir: Path) -> None:
    """One and ten million samples, keeping 13 of 129 rows."""
    for samples in (10**6, 10**7):
        ours = partial(sides.msst, (1, samples), 4, band=(0.2, 0.25))
        duel({f"{samples:,} samples": ours}, _same_ridge, turns=1)


def pipeline(workdir: Path) -> None:
    """The `paper` LPI pipeline on 3,600 training and 1,800 test pulses at −10 dB."""
    contenders = {"ours": sides.pipeline, "NumPy": sides.numpy_pipeline}
    timings = duel(contenders, lambda a, b: abs(a - b) <= 0.01, turns=1)
    print("  accuracy:", {name: f"{timing.result:.1%}" for name, timing in timings.items()})
    _ratio("times faster", _faster(timings, "NumPy"), "10 or more")


def step(workdir: Path) -> None:
    """A full-size `paper` TriSCL step. There are two duels, as one would take over 20 GB."""
    ours = {"ours": partial(sides.triscl_step, as_command=True)}
    timings = duel(ours | {"eager": partial(sides.torch_step, compiled=False)}, _same_loss, turns=9)
    _ratio("times faster than eager", _faster(timings, "eager"), "2 or more")
    others = {"ours, from Python": partial(sides.triscl_step, as_command=False), **COMPILED}
    timings = duel(ours | others, _same_loss, turns=9)
    _ratio("times faster than torch.compile", _faster(timings, "torch.compile"), "1.5 or more")


def default(workdir: Path) -> None:
    """The whole `default` PDW training, with an empty cache. It has no peer."""
    with tempfile.TemporaryDirectory() as scratch:
        cold = os.environ | {"XDG_CACHE_HOME": scratch}
        trained = run_command(*TRISL, "pdw", "train", "--workdir=run", cwd=scratch, env=cold)
        plan = ("--config.sweep.per_class=20", "--config.sweep.pulses=1000")
        swept = run_command(*TRISL, "pdw", "sweep", "--model=run", *plan, cwd=scratch, env=cold)
    worst = min(map(float, re.findall(r"^\d+% +\d+% +([\d.]+)%", swept.output, re.MULTILINE)))
    print(f"  `trisl pdw train`, empty cache: {trained}; its worst condition scores {worst}%")


def sweep(workdir: Path) -> None:
    """A `paper` model on 288 pulses at 13 SNRs."""
    contenders = {"ours": sides.snr_sweep, "NumPy": sides.numpy_snr_sweep}
    # Their random draws differ, so they agree in statistics, to about three deviations.
    timings = duel(contenders, partial(np.allclose, rtol=0.2), turns=3)
    _ratio("times faster", _faster(timings, "NumPy"), "10 or more")


def predict(workdir: Path) -> None:
    """`predict` on one small file, with a warm cache, against importing JAX and Flax."""
    with tempfile.TemporaryDirectory() as scratch:
        run = partial(run_command, cwd=scratch)
        small = ("simulate", "--config.simulate.labelled=1")
        run(*TRISL, "pdw", *small, "--output=pdw.npz", "--config.data.pulses=1000")
        run(*TRISL, "pdw", *small, "--output=pdw.csv", "--config.data.pulses=1000")
        run(*TRISL, "lpi", *small, "--output=lpi.npz")
        commands = {"imports": (sys.executable, "-c", "import jax, flax.linen")}
        commands |= {f: (*TRISL, f[:3], "predict", f) for f in ("pdw.npz", "pdw.csv", "lpi.npz")}
        turns = [{name: run(*command) for name, command in commands.items()} for _ in range(6)]
    later = {name: sorted(turn[name] for turn in turns[1:])[2] for name in commands}
    for name, own in later.items():
        print(f"  {name}: {own}")
        if name != "imports":
            _ratio("times the imports", own.seconds / later["imports"].seconds, "2 or less")


def accelerator_duels(platform: str) -> Iterator[tuple[str, dict[str, Contender], Agreement]]:
    """What `gpu` times. The first contender, on the CPU, vouches for the others' results."""
    for shape in SHAPES:
        ours = {
            ON_CPU: partial(sides.msst, shape, 1),
            OURS: partial(sides.msst, shape, 1, platform),
        }
        peer = {PEER: partial(sides.ssqueezepy, shape, gpu=True)}
        yield f"MSST of {shape}, against ssqueezepy", ours | peer, _same_ridge
    step = partial(sides.triscl_step, as_command=False)
    contenders = {
        ON_CPU: step,
        OURS: partial(step, platform=platform),
        "ours, bfloat16": partial(step, platform=platform, precision="bfloat16"),
        PEER: partial(sides.torch_step, compiled=True, device=platform),
    }
    yield "The TriSCL step, against torch.compile", contenders, _same_loss
    sweeps = {ON_CPU: "cpu", OURS: platform}
    contenders = {name: partial(sides.waveform_sweep, own) for name, own in sweeps.items()}
    yield "The shipped model over SNR", contenders, _same_curve


def gpu(workdir: Path) -> None:
    """MSST, the TriSCL step and the SNR sweep on one GPU."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share the card.
    for title, contenders, agree in accelerator_duels("cuda"):
        print(title)
        timings = duel(contenders, agree, turns=9 if PEER in contenders else 1)
        if PEER in timings:
            _ratio("times faster", _faster(timings, PEER), "2 or more")
        else:
            print(f"{timings[OURS].result[0] / timings[OURS].later_s:,.0f} pulses a second")


if __name__ == "__main__":
    main(squeeze, long_signal, pipeline, step, default, sweep, predict, on_request=(gpu,))
