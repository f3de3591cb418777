"""From a saved model and trains to class probabilities."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
from jaxtyping import Bool, Float

from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError, check_choice
from trisl_jax.evaluation.calibration import softmax
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.nn import STARSN, Classifier, MomentumPair
from trisl_jax.nn.baselines import BASELINES
from trisl_jax.pdw.features import WINDOW
from trisl_jax.pdw.fitting.pulses import Proposal
from trisl_jax.pdw.network import PulseNet
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.pdw.windows import BLANK, Outputs, Pdw, as_input, has_parameters, run_windows
from trisl_jax.training import saved
from trisl_jax.training.saved import Model
from trisl_jax.training.step import DEVICES

SHIPPED = Path(__file__).parent / "shipped"

_CLASSIFIER_FIELDS = ("logits", "embedding")


def load(model: PathLike | Model = "modulations") -> Model:
    """A `train` workdir, or a shipped model: `modulations` or `modes`."""
    return saved.load(model, track="pdw", shipped=SHIPPED)


def names_kinds(model: Model) -> bool:
    """Whether the model names a kind for each parameter, and not one class for the train."""
    return model.config["recipe"] == "modulations"


def _paper_network(
    classes: int,
    *,
    widths: Sequence[int],
    projection: int,
    encoder: str = "starsn",
    shrinkage: bool = True,
    attention: bool = True,
    momentum: float = 0.0,
) -> nn.Module:
    trunk: nn.Module = STARSN(tuple(widths), DEVICES, shrinkage, attention)
    if encoder != "starsn":
        check_choice("config.network.encoder", encoder, ["starsn", *BASELINES])
        if trunk != STARSN(axis_name=DEVICES):
            raise UserError(
                f"{encoder} has one design. Leave network.widths, shrinkage and attention alone."
            )
        trunk = BASELINES[encoder](axis_name=DEVICES)
    network = Classifier(trunk, classes, projection, staged=True)
    return MomentumPair(network, momentum) if momentum else network


def build_network(config: Mapping[str, Any], classes: int) -> nn.Module:
    options = config["network"]
    if config["recipe"] == "paper":
        return _paper_network(classes, **options)
    if config["recipe"] == "modulations":
        return PulseNet(classes + 1, options["width"], per_parameter=True)  # One more: mixed.
    return PulseNet(classes, options["width"])


def check_train(train: PulseTrain, parameters: Sequence[bool], *, needs_units: bool) -> None:
    """Raises if a model that learnt from these parameters cannot read the train."""
    where = f"{train.recording}: " if train.recording else ""
    for name, needed, has, unit in zip(
        PARAMETERS, parameters, has_parameters(train.pdw), train.units, strict=True
    ):
        if needed and not has and len(train.pdw) > 1:
            raise UserError(
                f"{where}the model needs {name.upper()}, and the data has none. Name its column "
                "with --columns, or use --model=modulations, which takes what there is."
            )
        if needs_units and has and unit is None:
            raise UserError(
                f"{where}the `paper` recipe reads absolute values, and {name.upper()} has no "
                "unit. State the units, as in --units=toa=us,rf=MHz,pw=us."
            )


def check_trains(model: Model, trains: Sequence[PulseTrain]) -> None:
    """Raises if the model cannot read one of the trains."""
    parameters = model.fitted.get("parameters", [False] * 3)
    for train in trains:
        check_train(train, parameters, needs_units=model.config["recipe"] == "paper")


def standardise(x: Pdw, fitted: Mapping[str, Any]) -> Pdw:
    """Equation 22."""
    return ((x - fitted["mean"]) / fitted["deviation"]).astype(np.float32)


def outputs(
    model: Model, xs: Sequence[Pdw], fields: tuple[str, ...] = _CLASSIFIER_FIELDS
) -> list[Outputs]:
    """The network's outputs on each window of each train, as `as_input` leaves it."""
    network, variables = build_network(model.config, len(model.classes)), model.arrays["network"]
    xs = [np.where(model.fitted.get("parameters", True), x, BLANK) for x in xs]
    if model.config["recipe"] != "paper":
        return run_windows(network, variables, xs, WINDOW, fields)

    def window(row: int) -> int:
        """The trained length, or else a power of two: STARSN has no mask for padding."""
        pulses = max(len(xs[row]), MIN_PULSES)
        return (
            model.fitted["pulses"]
            if pulses >= model.fitted["pulses"]
            else 2 ** int(np.log2(pulses))
        )

    found: dict[int, Outputs] = {}
    for size, group in itertools.groupby(sorted(range(len(xs)), key=window), window):
        rows = list(group)
        inputs = [standardise(xs[row], model.fitted) for row in rows]
        found |= zip(rows, run_windows(network, variables, inputs, size, fields), strict=True)
    return [found[row] for row in range(len(xs))]


def pooled_logits(found: Sequence[Outputs]) -> Float[np.ndarray, "n *parts classes"]:
    return np.stack([windows["logits"].mean(axis=0) for windows in found])


def embed(model: Model, trains: Sequence[PulseTrain]) -> Float[np.ndarray, "n features"]:
    """Where the model puts each train, before it classifies."""
    found = outputs(model, [as_input(train.pdw) for train in trains], _CLASSIFIER_FIELDS)
    return np.stack([windows["embedding"].mean(axis=0) for windows in found])


def kind_probabilities(model: Model, xs: Sequence[Pdw]) -> Float[np.ndarray, "n 3 kinds+1"]:
    """What a `modulations` model makes of each parameter. The last class is a mixture."""
    return softmax(pooled_logits(outputs(model, xs)), model.fitted["temperature"])


def familiarity(model: Model, xs: Sequence[Pdw], closest: np.ndarray) -> Float[np.ndarray, " n"]:
    """The chance that the least usual parameter is of a kind that its closest class has shown.

    A classifier never learns the differences that its own classes do not need, so this comes
    from the copy of `modulations` that a calibrated model carries.
    """
    gate = model.carried("gate")
    usual = np.sum(kind_probabilities(gate, xs) * model.arrays["usual_kinds"][closest], axis=-1)
    return usual[:, model.fitted["parameters"]].min(axis=-1)


def propose(model: Model, pdws: Sequence[Pdw] | np.ndarray) -> list[Proposal]:
    """What a `modulations` model makes of each train, for the fit to check."""
    found = outputs(model, [as_input(pdw) for pdw in pdws], ("logits", "is_true"))
    temperature = model.fitted["temperature"]
    return [Proposal(own["start"], own["logits"] / temperature, own["is_true"]) for own in found]


def decide_kinds(model: Model, pdws: Sequence[Pdw] | np.ndarray) -> Decisions:
    """The kind that the network proposes for each parameter. A mixture is `unknown`."""
    logits = pooled_logits(outputs(model, [as_input(pdw) for pdw in pdws]))
    present = np.stack([has_parameters(pdw) for pdw in pdws])
    mixed = np.sum(softmax(logits, model.fitted["temperature"])[..., -1] * present, axis=1)
    probabilities = softmax(logits[..., :-1], model.fitted["temperature"])
    return Decisions(probabilities, (mixed < 0.5 * present.sum(axis=1)) & _long_enough(pdws))


def _long_enough(pdws: Sequence[Pdw] | np.ndarray) -> Bool[np.ndarray, " n"]:
    return np.array([len(pdw) >= MIN_PULSES for pdw in pdws])


def recognise(model: Model, pdws: Sequence[Pdw] | np.ndarray) -> Decisions:
    """The class probabilities of each train, and whether the model knows it."""
    if names_kinds(model):
        return decide_kinds(model, pdws)
    xs = [as_input(pdw) for pdw in pdws]
    logits, known = pooled_logits(outputs(model, xs)), _long_enough(pdws)
    if "gate" in model.fitted:
        known &= familiarity(model, xs, logits.argmax(-1)) >= model.fitted["least_familiarity"]
    return Decisions(softmax(logits, model.fitted.get("temperature", 1.0)), known)
