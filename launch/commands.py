"""simulate, train and sweep, for either track."""

import functools
import importlib
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from trisl_jax import configs  # type: ignore[attr-defined]
from trisl_jax._host import hosts
from trisl_jax._host.files import refuse_existing
from trisl_jax.errors import UserError, printable
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.models import storage
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.training.examples import Sample
from trisl_jax.training.settings import SCENES
from trisl_jax.training.workdir import Claim

from . import output, runtime, tracks
from .arguments import Call

_SIGNALS = tuple(
    f"data.{key}" for key in ("modes", "fixed", "emitter_seed", "scene", "classes", "channel")
)
"""The keys that say what is simulated, for training and for testing alike."""


def _emitters() -> ModuleType:
    return importlib.import_module(".emitters", __package__)  # The lpi track never needs it.


def _only(call: Call, keys: Sequence[str], why: str) -> None:
    """An override that would change nothing is a mistake, and must not pass in silence."""
    for key in call.overrides:
        if not any(f"{key}.".startswith(f"{allowed}.") for allowed in keys):
            usable = f" These do: {', '.join(keys)}." if keys else " Leave it out."
            raise UserError(f"--config.{key} has no effect {why}.{usable}")


def _not(call: Call, keys: Sequence[str], why: str) -> None:
    if unused := [key for key in call.overrides if key in keys]:
        raise UserError(f"--config.{unused[0]} has no effect {why}.")


def _config(call: Call) -> Any:
    return configs.load(call.track, call.flags.config, call.overrides)


def _wants_report(call: Call) -> bool:
    """Of several hosts, none has seen enough of a user's data to show it."""
    return hosts.is_first() and not (call.flags.noreport or (call.flags.data and hosts.count() > 1))


def _source(call: Call, sample: Sample[Any]) -> str:
    is_whole = call.flags.data and hosts.count() == 1
    return f"Read from {call.flags.data}: {sample.summary()}." if is_whole else ""


def simulate(call: Call) -> None:
    config = _config(call)
    data = [f"data.{key}" for key in config.data if key not in ("labelled", "unlabelled")]
    _only(call, ("seed", "simulate", *data), "on `simulate`")
    refuse_existing(call.flags.output)
    if config.recipe == SCENES:
        return _emitters().simulate(config, call.flags.output)
    examples = tracks.api(call.track).simulate(config)
    tracks.track(call.track).write(call.flags.output, examples)
    print(f"Wrote {len(examples)} examples to {call.flags.output}", file=sys.stderr)


def train(call: Call) -> None:
    config, workdir = _config(call), call.flags.workdir
    if call.flags.data:
        _only(call, [key for key in config if key != "data"], "with --data")
    if tracks.track(call.track).recipe(config).SIMULATES:
        used = [key for key in config if key != "data"]
        _only(
            call, [*used, "data.classes", "data.modes"], "on a recipe that simulates its own data"
        )
    runtime.use_cores(config.get("batch", {}).values())
    sample, options = Sample[Any](), tracks.reading_options(call)
    model = tracks.api(call.track).train(config, workdir, call.flags.data, sample=sample, **options)
    if source := _source(call, sample):
        print(printable(source))
    output.print_model(model, workdir, call.track)
    if _wants_report(call):
        sections = (
            tracks.track(call.track)
            .reporter()
            .of_model(model, sample.examples(), workdir=workdir, source=source)
        )
        output.leave_report(Path(workdir, "report.html"), f"trisl {call.track} train", sections)


class _Plan(NamedTuple):
    identity: dict[str, Any]
    run: Callable[[], Sweep]
    model: Recogniser | None = None
    config: dict[str, Any] | None = None


def _data_identity(call: Call) -> dict[str, Any]:
    path = Path(call.flags.data).resolve()
    files = [path, *sorted(path.rglob("*"))] if path.exists() else []
    return {"data": [(str(f), f.stat().st_mtime_ns) for f in files if f.is_file()]}


def _swept_emitters(call: Call) -> bool:
    """Scores the deinterleaver, if that is what the flags or the data ask for."""
    flags, reading = call.flags, tracks.reading_options(call)
    if call.track != "pdw" or flags.model or flags.encoder:
        return False
    if flags.config and (config := _config(call)).recipe != SCENES:
        return False
    if flags.data:
        from trisl_jax.pdw.emitters import states_only_emitters

        if not (flags.config or states_only_emitters(flags.data, **reading)):
            return False
        _only(call, (), "with --data")
        _emitters().sweep(call, None, _data_identity(call) | reading)
    elif flags.config:
        _emitters().sweep(call, config.to_dict(), {"config": config.to_dict()})
    return bool(flags.data or flags.config)


def _plan_sweep(call: Call, workdir: str, sample: Sample[Any]) -> _Plan:
    api, flags = tracks.api(call.track), call.flags
    if flags.config and (flags.model or flags.data):
        raise UserError(
            "Give --config to train and score a recipe, or --model; not both. "
            "To score on --data, `train` first and give --model."
        )
    if flags.config and flags.encoder:
        raise UserError("--encoder is for a --model. To train one, set --config.network.encoder.")
    if flags.config:
        config = _config(call)
        _not(call, ["data.snr_db"], "on a sweep. Set --config.sweep.snr_db")
        runtime.use_cores(config.get("batch", {}).values())
        plain = config.to_dict()
        return _Plan({"config": plain}, lambda: api.sweep_recipe(config, workdir), None, plain)
    track = tracks.track(call.track)
    stored = storage.from_first_host(lambda: track.read_model(flags.model))
    model = track.restore(stored, flags.model or track.usual_model, flags.encoder)
    identity: dict[str, Any] = {"model": storage.digest(stored)}
    if flags.data:
        _only(call, (), "with --data")
        options = tracks.reading_options(call)
        identity |= _data_identity(call)
        score = functools.partial(api.score, model, flags.data, sample=sample, **options)
        return _Plan(identity | options, score, model)
    config = configs.override(model.config, call.overrides)
    signals = [key for key in _SIGNALS if key.removeprefix("data.") in config.data]
    if model.tested(model.config) != model.config:
        _not(call, ["data.modes"], "on a model that is scored on all triples. Leave it out")
    _only(call, ("seed", "sweep", *signals), "on a trained model; give --config to train anew")
    plain = config.to_dict()
    return _Plan(identity | {"config": plain}, lambda: api.sweep(model, config), model, plain)


def sweep(call: Call) -> None:
    from trisl_jax.evaluation.plots import SWEEP_FILES, save_sweep

    if _swept_emitters(call):
        return
    workdir, sample = call.flags.workdir, Sample[Any]()
    with tempfile.TemporaryDirectory() as scratch:
        plan = _plan_sweep(call, workdir or scratch, sample)
        claim = Claim(Path(workdir or scratch, "sweep.json"), plan.identity, SWEEP_FILES)
        hosts.first(claim.check)
        result = plan.run()
    output.print_sweep(result)
    if not (workdir and hosts.is_first()):
        return
    with claim.held():
        written = save_sweep(result, workdir, overwrite=True)
    print(f"Wrote {', '.join(written)} to {workdir}", file=sys.stderr)
    if _wants_report(call):
        # A recipe that is trained anew at each SNR leaves no one model to show.
        track = tracks.track(call.track)
        trained = (
            workdir
            if call.flags.config and not track.recipe(plan.config or {}).PER_CONDITION
            else None
        )
        sections = track.reporter().of_model(
            track.trained(plan.config, Path(workdir)) if trained and plan.config else plan.model,
            sample.examples(),
            sweep=result,
            config=plan.config,
            source=_source(call, sample),
            workdir=trained or call.flags.model,
        )
        output.leave_report(Path(workdir, "sweep.html"), f"trisl {call.track} sweep", sections)
