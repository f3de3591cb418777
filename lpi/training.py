"""Training a waveform model: an SVM on fixed features, or the network with the shared trainer."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from lpi import encoder, image_networks, pictures, recogniser, templates
from lpi.chains import FEATURES, IMAGES
from lpi.io import readers
from lpi.network import WaveformNet
from lpi.pca import PCA
from lpi.records import Pulse
from lpi.simulator import SAMPLE_RATE_HZ, Classes, kinds_of
from trisl_jax._host import hosts
from trisl_jax._host.batching import batched
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError, check_choice
from trisl_jax.evaluation import calibration
from trisl_jax.evaluation.sweep import simulate_chunks
from trisl_jax.training import loop, saved, settings
from trisl_jax.training.examples import SIMULATED, open_examples
from trisl_jax.training.labels import Sampler, balanced_names, number_labels
from trisl_jax.training.saved import Model
from trisl_jax.training.step import Batch
from trisl_jax.training.workdir import training_claim

CALIBRATION_PULSES = 4096

Prepared = tuple[Model, np.ndarray, np.ndarray, list[str]]


def check_recipe(config: Any) -> dict[str, Any]:
    """The resolved config, or an error before any work is done."""
    config = settings.resolve(config, "lpi")
    if not config["data"]["snr_db"]:
        raise UserError("config.data.snr_db is empty. Give one SNR or several.")
    if (image := config.get("image")) and image["window_length"] > image["n_fft"]:
        raise UserError("config.image.window_length exceeds n_fft. Raise config.image.n_fft.")
    if "svm" in config:
        check_choice("config.svm.kernel", config["svm"]["kernel"], ("rbf", "linear"))
    if "features" in config:
        check_choice("config.features", config["features"], FEATURES if "svm" in config else IMAGES)
    if config["recipe"] == "lpi_net":
        check_choice(
            "config.network.encoder", config["network"]["encoder"], image_networks.ENCODERS
        )
    return config


def simulated_pulses(
    config: Mapping[str, Any], purpose: str, *, labelled: int, unlabelled: int
) -> Iterator[Pulse]:
    """Pulses of the config's classes: so many of each with labels, then so many without."""
    classes, snrs = Classes.from_config(config["data"]), config["data"]["snr_db"]
    truth, names = balanced_names(classes.names, labelled=labelled, unlabelled=unlabelled)
    key, conditions = key_for(config["seed"], purpose), [{"snr_db": snr} for snr in snrs]
    chunks = simulate_chunks(classes, key, truth, conditions)
    versions = (pulse for chunk in chunks for pulse in chunk.swapaxes(0, 1))
    for row, (iq, name) in enumerate(zip(versions, names, strict=True)):
        which = row // len(classes.names) % len(snrs)
        yield Pulse(iq[which], SAMPLE_RATE_HZ, name, snr_db=snrs[which])


def fit_svm(
    model: Model, features: Float[np.ndarray, "n d"], labels: np.ndarray, recordings: Sequence[str]
) -> Model:
    """Adds the PCA if the recipe has one, the SVM, and a calibration if labels can be spared."""
    from lpi.ssvm import SelfTrainingSVC  # scikit-learn is slow to import.

    config = model.config

    def fit(rows: np.ndarray | slice) -> Model:
        x, arrays = features[rows], dict(model.arrays)
        if "components" in config:
            pca, x = PCA.fit(x, config["components"], standardise=config.get("standardise", False))
            arrays["pca"] = pca._asdict()
        arrays["svm"] = SelfTrainingSVC(**config["svm"]).fit(x, labels[rows]).machine_._asdict()
        return model._replace(arrays=arrays)

    fitted = {**model.fitted, "calibrated": False}
    held = calibration.hold_out(labels, recordings, config["validation"], config["seed"])
    if np.any(scored := held & (labels >= 0)):
        margins = recogniser.margins(fit(~held), features[scored])
        temperature = calibration.fit_temperature(margins, labels[scored])
        fitted |= {"calibrated": True, "temperature": temperature}
    return fit(slice(None))._replace(fitted=fitted)


def _load_encoder(name: str) -> Model:
    model = recogniser.load(name)
    if model.config["recipe"] != "waveforms":
        raise UserError(f"config.encoder is {name}, which is no `waveforms` run. Name one that is.")
    return model


def _prepare_pictures(config: Mapping[str, Any], stream: Iterable[Pulse], source: str) -> Prepared:
    pulses = list(itertools.islice(stream, pictures.MAX_PULSES + 1))
    if len(pulses) > pictures.MAX_PULSES:
        raise UserError(
            f"{source} has over {pictures.MAX_PULSES:,} pulses, the limit of this "
            "recipe. Give it fewer, or use --config=default, which streams."
        )
    classes, labels = number_labels([pulse.label for pulse in pulses], source)
    layout = pictures.fit_layout(pulses, config.get("image", {}))
    features = pictures.features(pulses, layout, config)
    return Model(config, classes, layout, {}), features, labels, [p.recording for p in pulses]


def _prepare_default(config: Mapping[str, Any], pulses: Iterable[Pulse], source: str) -> Prepared:
    inner, names, recordings, parts, radar = _load_encoder(config["encoder"]), [], [], [], []
    with tempfile.TemporaryFile() as spool:
        for chunk in batched(pulses, 256):
            outputs = encoder.run(inner, chunk)
            names += [pulse.label for pulse in chunk]
            recordings += [pulse.recording for pulse in chunk]
            parts.append(encoder.features(outputs))
            radar.append(encoder.is_radar(inner, outputs))
            spool.write(outputs["records"].tobytes())
        classes, labels = number_labels(names, source)
        spool.flush()
        records = np.memmap(spool, np.complex64, "r").reshape(len(names), -1)
    features, arrays = np.concatenate(parts), {}
    if config["matched_filters"] and (matched := templates.fit(records, labels)):
        features, arrays["filters"] = np.hstack([features, matched[1]]), matched[0].view(np.float32)
    # A user's class may itself be noise, or no radar. Then nothing is rejected for being so.
    is_radar = np.concatenate(radar)
    rejects = all(is_radar[labels == k].mean() > 0.5 for k in range(len(classes)))
    model = Model(config, classes, {"rejects_noise": rejects}, arrays).carrying("encoder", inner)
    return model, features, labels, recordings


def prepare(config: Mapping[str, Any], pulses: Iterable[Pulse], source: str) -> Prepared:
    """A model that lacks only its classifier, and the features, labels and recordings to fit."""
    own = _prepare_default if config["recipe"] == "default" else _prepare_pictures
    return own(config, pulses, source)


def fit_network(
    model: Model, images: np.ndarray, labels: np.ndarray, workdir: Path, **identity: Any
) -> Model:
    """Adds the network of the `lpi_net` recipe."""
    config, sampler = model.config, Sampler(labels, np.arange(len(labels)))

    def batches(step: int) -> Batch:
        drawn = sampler.draw(np.random.default_rng([config["seed"], step]), config["batch"])
        return {name: {"x": images[rows], "label": labels[rows]} for name, rows in drawn.items()}

    network = image_networks.build_network(config, len(model.classes))
    variables = loop.train_network(network, batches, config, workdir, **identity)
    fitted = {**model.fitted, "calibrated": False}
    return model._replace(fitted=fitted, arrays={"network": variables})


def _train_waveforms(config: Mapping[str, Any], workdir: Path) -> Model:
    classes = tuple(config["data"]["classes"])
    kinds_of(classes)
    batches = loop.blank_batches(config["batch"])
    network = WaveformNet(len(classes), **config["network"])
    variables = loop.train_network(network, batches, config, workdir)
    model, key = (
        Model(config, classes, {}, {"network": variables}),
        key_for(config["seed"], "calibration"),
    )
    pulses = loop.simulated_examples(config, "benchmark", key, CALIBRATION_PULSES)
    logits = encoder.run_spectra(model, pulses["x"])["logits"]
    temperature = calibration.fit_temperature(logits, pulses["label"])
    noise = np.random.default_rng([config["seed"], 0, 1]).normal(size=(CALIBRATION_PULSES, 1200, 2))
    logits = encoder.run(model, [Pulse(x, SAMPLE_RATE_HZ) for x in noise @ [1, 1j]])["logits"]
    # All but three in a thousand noise records must be `unknown`.
    most_doubt = min(np.quantile(calibration.softmax(logits, temperature)[:, -1], 0.003), 0.5)
    fitted = {"calibrated": True, "temperature": temperature, "most_doubt": float(most_doubt)}
    return model._replace(fitted=fitted)


def open_data(data: Any, part: Part = list, **options: Any) -> tuple[Iterable[Pulse], str]:
    """A user's labelled pulses, and a name for them in messages."""
    return open_examples(data, readers.read_labelled, readers.as_pulses, part, **options)


def training_pulses(config: Mapping[str, Any]) -> Iterator[Pulse]:
    sizes = {name: config["data"][name] for name in ("labelled", "unlabelled")}
    return simulated_pulses(config, "train", **sizes)


def train(config: Any, workdir: PathLike, data: Any = None, **options: Any) -> Model:
    """Trains a model and saves it in `workdir`. The same call resumes an interrupted run.

    Args:
        config: From `trisl_jax.configs.load("lpi", ...)`.
        data: A labelled file or folder, or `Pulse`s. Without it, the config's classes are
            simulated.
        options: `sample_rate_hz` and `datatype`, as for `read_pulses`.
    """
    config, workdir = check_recipe(config), Path(workdir)
    if config["recipe"] == "waveforms":
        if data is not None:
            raise UserError("`waveforms` simulates its own data. Use --config=default for yours.")
        return saved.finish(_train_waveforms(config, workdir), workdir)
    if "svm" in config and hosts.count() > 1:
        raise UserError("One SVM is fitted on one host. Leave out the flags for several hosts.")
    simulated = training_pulses(config), SIMULATED
    pulses, source = simulated if data is None else open_data(data, **options)
    digest = hashlib.sha256()

    def fingerprinted(pulse: Pulse) -> Pulse:
        digest.update(pulse.iq.tobytes() + repr((pulse.label, pulse.sample_rate_hz)).encode())
        return pulse

    model, features, labels, recordings = prepare(config, map(fingerprinted, pulses), source)
    identity = {"data": digest.hexdigest(), "simulated": data is None}
    if "svm" not in config:
        model = fit_network(model, features, labels, workdir, **identity)
    else:
        training_claim(workdir, config, **identity, encoder=saved.digest(model)).make()
        model = fit_svm(model, features, labels, recordings)
    return saved.finish(model, workdir)
