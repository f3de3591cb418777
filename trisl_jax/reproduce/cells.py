"""Finished runs, kept under a fingerprint of all that decides them."""

import hashlib
import inspect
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
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.evaluation.sweep import Cell, Sweep
from trisl_jax.files import read_npz, write_npz
from trisl_jax.pdw.corpus import simulated_trains
from trisl_jax.reproduce.design import Runner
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


def _context(fn: Any, seen: set[int]) -> Any:
    """All that a user's function may depend on, short of other packages.

    That is its code and constants, and those of what it closes over or reads as a global.
    """
    if id(fn) in seen:
        return ""
    seen.add(id(fn))
    if hasattr(fn, "func"):
        return [_context(part, seen) for part in (fn.func, *fn.args, *fn.keywords.values())]
    if isinstance(fn, dict | list | tuple):
        return [_context(part, seen) for part in (fn.items() if isinstance(fn, dict) else fn)]
    if hasattr(fn, "__array__") and not isinstance(fn, type):
        return hashlib.sha256(np.asarray(fn).tobytes()).hexdigest()
    fn = inspect.unwrap(fn) if callable(fn) else fn
    file = getattr(inspect.getmodule(fn), "__file__", None) or ""
    if "site-packages" in file or getattr(fn, "__name__", "").startswith(("trisl_jax", "lpi")):
        return getattr(fn, "__name__", repr(fn))
    if inspect.ismodule(fn):
        return Path(file).read_bytes().hex() if file else fn.__name__
    if not inspect.isfunction(fn):
        return repr(fn)
    codes = [fn.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    constants = [value for code in codes for value in code.co_consts if not inspect.iscode(value)]
    names = [name for code in codes for name in code.co_names]
    read = [fn.__globals__[name] for name in names if name in fn.__globals__]
    read += [cell.cell_contents for cell in fn.__closure__ or ()]
    read += [fn.__defaults__, fn.__kwdefaults__]
    return [[code.co_code.hex() for code in codes], repr(constants), names, _context(read, seen)]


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

    def _training(self) -> str:
        config, outside = self.config, list[Any]()
        if "views" in config:
            method = build_method(config["views"], config["losses"])
            given = [entry["fn"] for name in ("views", "losses") for entry in config[name].values()]
            own = [*own_functions(method), *filter(callable, given)]
            outside += [sources(method), _context(own, set())]
        if "encoder" in config:
            outside.append(saved.digest(lpi.load(config["encoder"])))
        # The order of the classes decides which example gets which key.
        return _fingerprint(training_part(config), list(config["data"].get("modes", ())), outside)

    def result(self, workdir: Path, announce: Callable[[], None]) -> Result:
        """Runs the job unless it is kept. An interrupted training goes on from its checkpoint."""
        training = self._training()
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
