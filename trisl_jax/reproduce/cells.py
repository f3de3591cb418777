"""Finished runs, kept under a fingerprint of all that decides them."""

import hashlib
import itertools
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import lpi
from trisl_jax import pdw
from trisl_jax._host.files import read_npz, to_json, write_npz
from trisl_jax.evaluation.sweep import Cell, Sweep
from trisl_jax.models import storage
from trisl_jax.models.decisions import Decisions
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.pdw.models import protocols
from trisl_jax.reproduce.design import Runner
from trisl_jax.track import Track
from trisl_jax.training import own_code
from trisl_jax.training.workdir import training_part

TRACKS: dict[str, Track] = {"pdw": pdw.TRACK, "lpi": lpi.TRACK}

_RUNS_KEPT_COMPILED = 16
"""A run leaves up to 1,500 memory maps of compiled code, and Linux ends a process at 65,530."""
_runs_in_process = itertools.count(1)


def _kept_model(config: dict[str, Any], folder: Path) -> Recogniser:
    track = TRACKS[config["track"]]
    is_finished = (folder / storage.HEADER).exists()
    return track.trained(config, folder) if is_finished else track.train(config, folder)


def train_and_sweep(config: dict[str, Any], test: dict[str, Any], folder: Path) -> Sweep:
    model = _kept_model(config, folder)
    if config["track"] == "pdw":
        sweep = Sweep(model.classes, protocols.of_model(pdw.TRACK.trial(model, test), model))
    else:
        sweep = lpi.sweep(model, test)
    if model.PER_CONDITION:
        shutil.rmtree(folder)  # A PCA takes up to 90 MB, and there is one for each SNR.
    return sweep


def labelled_examples(config: dict[str, Any]) -> list[Any]:
    """The labelled part of the config's training data."""
    sizes = {"labelled": config["data"]["labelled"], "unlabelled": 0}
    return list(TRACKS[config["track"]].simulated(config, "train", **sizes, part=list))


def on_training_set(config: dict[str, Any], test: dict[str, Any], folder: Path) -> Sweep:
    return TRACKS[config["track"]].score(_kept_model(config, folder), labelled_examples(config))


def _fingerprint(*parts: Any) -> str:
    plain = json.dumps(
        json.loads(to_json([own_code.library_fingerprint(), *parts])), sort_keys=True
    )
    return hashlib.sha256(plain.encode()).hexdigest()[:20]


class Result(NamedTuple):
    sweep: Sweep
    seconds: float


class Job(NamedTuple):
    config: dict[str, Any]
    test: dict[str, Any]
    run: Runner

    def training(self) -> str:
        """The fingerprint of all that decides the model."""
        config = self.config
        named = [config[key] for key in ("encoder", "init") if config.get(key)]
        outside = [storage.digest(TRACKS[config["track"]].read_model(name)) for name in named]
        outside += own_code.fingerprint(config)
        # The order of the classes decides which example gets which key.
        return _fingerprint(training_part(config), list(config["data"].get("modes", ())), outside)

    def result(self, workdir: Path, announce: Callable[[], None]) -> Result:
        """Runs the job unless it is kept. An interrupted training goes on from its checkpoint."""
        training = self.training()
        name = _fingerprint(training, self.test["data"], self.test["sweep"], self.run.__name__)
        if not (path := workdir / "cells" / f"{name}.npz").exists():
            announce()
            started = time.perf_counter()
            sweep = self.run(self.config, self.test, workdir / "runs" / training)
            _write(path, Result(sweep, time.perf_counter() - started))
            if next(_runs_in_process) % _RUNS_KEPT_COMPILED == 0:
                jax.clear_caches()
        return _read(path)


def _write(path: Path, result: Result) -> None:
    cells = result.sweep.cells
    header = [
        result.sweep.classes,
        [(cell.condition, cell.protocol) for cell in cells],
        result.seconds,
    ]
    arrays = {
        "truth": np.stack([cell.truth for cell in cells]),
        "probabilities": np.stack([cell.decisions.probabilities for cell in cells]),
        "familiarity": np.stack([cell.decisions.familiarity for cell in cells]),
    }
    write_npz(path, {"header": to_json(header), **arrays})


def _read(path: Path) -> Result:
    arrays = read_npz(path)
    classes, stated, seconds = json.loads(str(arrays["header"]))
    parts = zip(
        stated, arrays["truth"], arrays["probabilities"], arrays["familiarity"], strict=True
    )
    cells = [
        Cell(own, truth, Decisions(*rest), protocol) for (own, protocol), truth, *rest in parts
    ]
    return Result(Sweep(tuple(classes), cells), seconds)
