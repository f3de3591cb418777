"""Finished runs, kept under a fingerprint of all that decides them."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import lpi
import trisl_jax
from trisl_jax import pdw
from trisl_jax._host.files import read_npz, write_npz
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.evaluation.sweep import Cell, Sweep
from trisl_jax.pdw.corpus import simulated_trains
from trisl_jax.reproduce.design import Runner
from trisl_jax.reproduce.own_code import describe
from trisl_jax.training import saved
from trisl_jax.training.method import build_method, own_functions, sources
from trisl_jax.training.workdir import training_part


def train_and_sweep(config: dict[str, Any], test: dict[str, Any], folder: Path) -> Sweep:
    if config["track"] == "pdw":
        return pdw.sweep(_pdw_model(config, folder), test)
    sweep = lpi.sweep(lpi.train(config, folder), test)
    shutil.rmtree(folder)  # A PCA takes up to 90 MB, and there is one for each SNR.
    return sweep


def _pdw_model(config: dict[str, Any], folder: Path) -> saved.Model:
    return pdw.load(folder) if (folder / saved.HEADER).exists() else pdw.train(config, folder)


def on_training_set(config: dict[str, Any], test: dict[str, Any], folder: Path) -> Sweep:
    trains = simulated_trains(config, "train", labelled=config["data"]["labelled"], unlabelled=0)
    return pdw.score(_pdw_model(config, folder), list(trains))


def _fingerprint(*parts: Any) -> str:
    plain = json.dumps(json.loads(saved.to_json([trisl_jax.__version__, *parts])), sort_keys=True)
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
        config, outside = self.config, list[Any]()
        if "views" in config:
            method = build_method(config["views"], config["losses"])
            given = [entry["fn"] for name in ("views", "losses") for entry in config[name].values()]
            outside += [
                sources(method),
                describe([*own_functions(method), *filter(callable, given)]),
            ]
        if "encoder" in config:
            outside.append(saved.digest(lpi.load(config["encoder"])))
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
        return _read(path)


def _write(path: Path, result: Result) -> None:
    cells = result.sweep.cells
    header = [result.sweep.classes, [cell.condition for cell in cells], result.seconds]
    arrays = {
        "truth": np.stack([cell.truth for cell in cells]),
        "probabilities": np.stack([cell.decisions.probabilities for cell in cells]),
        "known": np.stack([cell.decisions.known for cell in cells]),
    }
    write_npz(path, {"header": saved.to_json(header), **arrays})


def _read(path: Path) -> Result:
    arrays = read_npz(path)
    classes, conditions, seconds = json.loads(str(arrays["header"]))
    parts = zip(conditions, arrays["truth"], arrays["probabilities"], arrays["known"], strict=True)
    cells = [Cell(condition, truth, Decisions(*rest)) for condition, truth, *rest in parts]
    return Result(Sweep(tuple(classes), cells), seconds)
