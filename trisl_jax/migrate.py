"""From what earlier releases saved to today's form. No other file knows an earlier format.

Format 1 is that of releases 0.1 and 0.2.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT_VERSION = 2

_MOVED = {
    "lpi.wide": "lpi.simulation.realistic",
    "trisl_jax.pdw.wide": "trisl_jax.pdw.simulation.realistic",
    "trisl_jax.pdw.network": "trisl_jax.pdw.models.pulse_net",
}
_UNCHANGED = "trisl_jax.training.method:unchanged"

_TRAINED = {"precision": "float32", "tensorboard": False, "init": ""}
_PAPER_NETWORK = {
    "encoder": "starsn",
    "shrinkage": True,
    "attention": True,
    "momentum": 0.0,
    "predictor": True,
}
_LATER_KEYS: dict[tuple[str, str], dict[str, Any]] = {
    ("pdw", "paper"): {
        **_TRAINED,
        "batch_norm": "all_views",
        "optimiser": {"cycles": 1},
        "network": _PAPER_NETWORK,
    },
    ("pdw", "default"): {
        **_TRAINED,
        "optimiser": {"cycles": 1},
        "network": {"encoder": "pulse_net"},
    },
    ("pdw", "modulations"): {**_TRAINED, "optimiser": {"cycles": 1}},
    ("lpi", "paper"): {"features": "msst_dwt", "standardise": False},
    ("lpi", "lpi_net"): _TRAINED,
    ("lpi", "waveforms"): {**_TRAINED, "network": {"encoder": "waveform_net"}},
}
"""By track and recipe, the keys that an old config may lack, and the values that it meant."""


def _config(old: Mapping[str, Any]) -> dict[str, Any]:
    config = copy.deepcopy(dict(old))
    for key, value in _LATER_KEYS.get((config["track"], config["recipe"]), {}).items():
        config[key] = value | config[key] if isinstance(value, dict) else config.get(key, value)
    for entry in (*config.get("views", {}).values(), *config.get("losses", {}).values()):
        module, _, name = entry["fn"].partition(":")
        if module in _MOVED:
            entry["fn"] = f"{_MOVED[module]}:{name}"
        elif entry["fn"] == "lpi.image_networks:unchanged":
            entry["fn"] = _UNCHANGED

    if config["recipe"] in ("waveforms", "modulations"):  # Their simulators were views.
        views = config["views"]
        streams = {name: view.pop("stream", "unlabelled") for name, view in views.items()}
        config["sources"] = {streams[name]: view for name, view in views.items()}
        config["sources"].get("benchmark", {}).pop("fixed", None)  # Table 2 is for tests alone.
        config["views"] = {name: {"fn": _UNCHANGED, "stream": s} for name, s in streams.items()}
    if config["recipe"] == "waveforms" and (squeezes := config["network"].pop("squeezes")):
        config["network"] = {"encoder": "msst_channel", "squeezes": squeezes}
    return config


def _profiles(fitted: dict[str, Any], arrays: dict[str, Any], classes: int) -> None:
    """Each recipe had a rule of its own for `unknown`. As profiles, they only reject."""
    if "rejects_noise" in fitted:  # Any of the encoder's classes was usual.
        usual, least = np.ones((classes, 1, len(fitted["encoder"]["classes"]) + 1)), 0.5
        usual[..., -1] = not fitted.pop("rejects_noise")
    elif "least_familiarity" in fitted:
        usual, least = arrays.pop("usual_kinds"), fitted.pop("least_familiarity")
        usual = np.where(np.array(fitted["parameters"])[:, None], usual, 1)
    else:
        return
    made = {"usual": usual, "least": least, "shares": np.ones(usual.shape)}
    arrays["profiles"] = {name: np.array(value, np.float32) for name, value in made.items()}


def _header(old: Mapping[str, Any]) -> dict[str, Any]:
    fitted = dict(old["fitted"])
    for carried in fitted.keys() & {"gate", "encoder"}:
        fitted[carried] = _header(fitted[carried])
    if "parameters" in fitted:  # A column of zeros was a parameter then, and may be one of these.
        fitted["reads_zeros"] = True
    if "band" in fitted:
        names = ("sample_rate_hz", "samples", "hop", "band")
        fitted["layout"] = {name: fitted.pop(name) for name in names}
    return {**old, "config": _config(old["config"]), "fitted": fitted}


def model(
    header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """The contents of a `model.json` and of its weights, as today's format has them."""
    if header["format_version"] > 1:
        return header, arrays
    header, arrays = {**_header(header), "header_sha256": None}, dict(arrays)
    _profiles(header["fitted"], arrays, len(header["classes"]))
    return header, arrays


def run(record: Mapping[str, Any], today: Mapping[str, Any]) -> dict[str, Any]:
    """What a workdir's record says of its run, in the form of `today`'s identity."""
    record = dict(record)
    if record.pop("format_version", 1) > 1:
        return record
    if "config" in record:
        record["config"] = _config(record["config"])
        # A run that goes on does so with today's batch norm, and variation of the receiver.
        if "batch_norm" in record["config"].keys() & today["config"].keys():
            record["config"]["batch_norm"] = today["config"]["batch_norm"]
        for name, view in record["config"].get("views", {}).items():
            if errors := today["config"]["views"].get(name, {}).get("errors"):
                view["errors"] = errors
    # It held the text of each of the user's functions, where today's holds their whole files.
    if (code := record.get("code")) and all(text in "".join(today["code"]) for text in code):
        record["code"] = today["code"]
    # An SVM's run held a digest of its unfinished model, which no longer exists.
    if "encoder" in record and record["config"].get("encoder", "waveforms") == "waveforms":
        record["encoder"] = today["encoder"]
    return record
