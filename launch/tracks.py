"""Where the two tracks differ on the command line. All else goes through their common API."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

from trisl_jax.errors import UserError

from .arguments import Call

if TYPE_CHECKING:
    from trisl_jax.models.recogniser import Recogniser
    from trisl_jax.track import Track


def api(track: str) -> ModuleType:
    return importlib.import_module({"pdw": "trisl_jax.pdw", "lpi": "lpi"}[track])


def track(name: str) -> "Track":
    return api(name).TRACK


def _pairs(flag: str, text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise UserError(f"--{flag}={text} is not a list of pairs. Write role=value,role=value.")
    return {role.strip(): value.strip() for role, _, value in pairs}


def reading_options(call: Call) -> dict[str, Any]:
    if call.track == "lpi":
        options = {"sample_rate_hz": call.flags.sample_rate, "datatype": call.flags.datatype}
    else:
        options = {flag: _pairs(flag, call.flags[flag].value) for flag in ("columns", "units")}
    # A sweep's workdir records these options, and a flag left out must not change the record.
    return options | ({"encoding": call.flags.encoding} if call.flags.encoding else {})


def predict_options(call: Call, model: "Recogniser") -> dict[str, Any]:
    if call.track == "lpi":
        from lpi.track import candidates

        return {"classes": candidates(model, call.flags.classes)}
    return train_options(call)


def train_options(call: Call) -> dict[str, Any]:
    """How pulse trains are described."""
    path, encoding = call.flags.modes, call.flags.encoding
    modes = path and api("pdw").read_modes(path, encoding=encoding)
    return {"timeline": call.flags.timeline, "modes": modes}
