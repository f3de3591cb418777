"""A config as the library sees it: a plain dict whose numbers make sense."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from trisl_jax.errors import UserError
from trisl_jax.training.own_code import is_library

SCENES = "scenes"
"""The recipe that describes scenes of emitters, and trains nothing."""

_Rule = tuple[Callable[[Any], Any], str]
_COUNT: _Rule = (lambda v: isinstance(v, int | np.integer) and v >= 1, "a whole number from 1 up")
_WHOLE: _Rule = (
    lambda v: isinstance(v, int | np.integer) and 0 <= v < 2**32,
    "a whole number from 0 up",
)
_POSITIVE: _Rule = (lambda v: v > 0, "above 0")
_FROM_ZERO: _Rule = (lambda v: v >= 0, "0 or more")
_SHARE: _Rule = (lambda v: 0 <= v <= 1, "a share from 0 to 1")
_LOSS: _Rule = (lambda v: 0 <= v <= 0.95, "a share from 0 to 0.95")

# By the last part of a key, or by its first.
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(["steps", "log_every", "checkpoint_every", "batch", "per_class"], _COUNT),
    **dict.fromkeys(["labelled", "pulses", "components", "widths", "width", "crop"], _COUNT),
    **dict.fromkeys(
        ["window_length", "n_fft", "hop", "rows", "cycles", "emitters", "scenes"], _COUNT
    ),
    **dict.fromkeys(
        ["seed", "emitter_seed", "unlabelled", "squeezes", "max_rounds", "neighbours"], _WHOLE
    ),
    **dict.fromkeys(["learning_rate", "temperature", "C", "pri_us", "rf_mhz", "pw_us"], _POSITIVE),
    **dict.fromkeys(["false", "weight_decay", "final", "projection"], _FROM_ZERO),
    **dict.fromkeys(["warmup", "validation", "ratio", "probability", "threshold", "cut"], _SHARE),
    "momentum": _SHARE,
    **dict.fromkeys(["missing", "together"], _LOSS),
}


def _check(key: tuple[str, ...], value: Any) -> None:
    name = ".".join(key)
    rule = _RULES.get(key[0], _RULES.get(key[-1]))
    if key[-1] == "widths" and not value:
        raise UserError(f"config.{name} is empty. Give at least one width.")
    if isinstance(value, list | tuple):
        for item in value:
            _check(key, item)
    elif isinstance(value, float) and not math.isfinite(value):
        raise UserError(f"config.{name} is {value}. Give it a finite value.")
    elif rule and isinstance(value, numbers.Real) and not rule[0](value):
        raise UserError(f"config.{name} is {value}. Make it {rule[1]}.")


def resolve(config: Any, track: str) -> dict[str, Any]:
    """Unpacks a `ConfigDict` or a mapping, and checks it."""
    plain: Mapping[str, Any] = config.to_dict() if hasattr(config, "to_dict") else config
    if not isinstance(plain, Mapping) or plain.get("track") != track:
        raise UserError(f"This is not a {track} config. Start from configs.load({track!r}, ...).")
    flat = flatten_dict(dict(plain))
    for key, value in flat.items():
        # The options of a user's own function mean whatever it says.
        if is_library(flat.get((*key[:-1], "fn"), "lpi")):
            _check(key, value)
    return dict(plain)


def check_saved(config: Mapping[str, Any], classes: Sequence[Any]) -> None:
    """Raises a ValueError unless a saved model's classes are names, and it can be swept."""
    if len({name for name in classes if isinstance(name, str)}) < len(classes):
        raise ValueError("the classes are not distinct names")
    for name, kind in {"seed": int, "data": dict, "sweep": dict, "simulate": dict}.items():
        if not isinstance(config.get(name), kind):
            raise ValueError(f"the config has no {name}")
