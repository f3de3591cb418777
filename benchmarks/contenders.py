"""Our side and the peer's, for each row of `speed.py`. Each imports only what it needs."""

from typing import Any

import numpy as np

SNRS_DB = tuple(range(-14, 11, 2))
STEP_BATCH = 100
STEP_PULSES = 4000
SWEPT_PER_CLASS = 100


def _same(result: Any) -> Any:
    return result


def _chirps(count: int, samples: int) -> np.ndarray:
    n, rng = np.arange(samples), np.random.default_rng(0)
    phase = rng.uniform(0.05, 0.2, (count, 1)) * n + 0.1 * n**2 / samples
    return (np.cos(2 * np.pi * phase) + 0.1 * rng.normal(size=phase.shape)).astype(np.float32)


def _ridge(plane: Any) -> np.ndarray:
    plane = plane.cpu() if hasattr(plane, "cpu") else plane
    return np.abs(np.asarray(plane)[..., 128:-128:7]).argmax(axis=-2).ravel()


def _choose(platform: str) -> None:
    import jax

    jax.config.update("jax_platforms", platform)


def msst(shape: tuple[int, int], squeezes: int, platform: str = "cpu", **options: Any) -> tuple:
    import lpi

    _choose(platform)
    x, options = _chirps(*shape), {"window_length": 256, "squeezes": squeezes, **options}
    return lambda: lpi.msst(x, **options).block_until_ready(), _ridge


def ssqueezepy(shape: tuple[int, int], gpu: bool = False) -> tuple:
    import os

    os.environ["SSQ_GPU"] = str(int(gpu))
    from ssqueezepy import ssq_stft

    x, window = _chirps(*shape), np.exp(-0.5 * (np.arange(-128, 128) / 32) ** 2)

    def work() -> Any:
        plane = ssq_stft(x, window, n_fft=256, dtype="float32")[0]
        if gpu:
            import torch

            torch.cuda.synchronize()
        return plane

    return work, _ridge


def _papers_pulses() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The paper's budget at −10 dB: training pulses and labels, then test pulses and labels."""
    from peers.numpy_lpi import NINE, pulse

    rng, truth = np.random.default_rng(0), np.arange(5400) % 9
    iq = np.stack([pulse(rng, NINE[k], -10, fixed=True) for k in truth]).astype(np.complex64)
    return iq[:3600], np.where(np.arange(3600) < 1800, truth[:3600], -1), iq[3600:], truth[3600:]


def pipeline() -> tuple:
    import lpi
    from trisl_jax import configs

    train, labels, test, truth = _papers_pulses()
    config = configs.load("lpi", "paper").to_dict()

    def work() -> np.ndarray:
        pulses = [lpi.Pulse(x, 2e8, str(k)) for x, k in zip(train, labels, strict=True)]
        model = lpi.train(config, data=pulses)
        return model.recognise([lpi.Pulse(x, 2e8) for x in test]).probabilities

    return work, lambda chances: np.mean(chances.argmax(axis=1) == truth)


def numpy_pipeline() -> tuple:
    from peers import numpy_lpi

    *data, truth = _papers_pulses()
    return lambda: numpy_lpi.pipeline(*data), lambda guesses: np.mean(guesses == truth)


def _paper_trainer(precision: str = "float32") -> tuple:
    import optax

    from trisl_jax import configs
    from trisl_jax.nn import STARSN, Classifier
    from trisl_jax.training.method import build_method
    from trisl_jax.training.step import Trainer, initial_state

    config, rng = configs.load("pdw", "paper").to_dict(), np.random.default_rng(0)
    method = build_method(config)
    optimiser = optax.adamw(1e-3, weight_decay=1e-5)
    network = Classifier(STARSN(), 6)
    trainer = Trainer(network, method, optimiser, 100, 0, precision, True, config["batch_norm"])
    labels = {"labelled": np.arange(STEP_BATCH) % 6, "unlabelled": np.full(STEP_BATCH, -1)}
    gains = rng.uniform(0.3, 3, (2, STEP_BATCH, 1, 3))  # Unlike trains, so that every term matters.
    xs = (gains * rng.normal(size=(2, STEP_BATCH, STEP_PULSES, 3))).astype(np.float32)
    batch = {name: {"x": x, "label": labels[name]} for name, x in zip(labels, xs, strict=True)}
    return trainer, initial_state(trainer, batch), batch


def triscl_step(*, as_command: bool, platform: str = "cpu", precision: str = "float32") -> tuple:
    import jax

    from trisl_jax._host.cpu import memory
    from trisl_jax.launch import runtime
    from trisl_jax.training.step import make_step

    _choose(platform)
    if as_command:
        memory.keep_freed_memory()
        runtime.use_cores([STEP_BATCH])
    trainer, state, batch = _paper_trainer(precision)
    step, states = (
        make_step(trainer, None if platform == "cpu" else jax.devices()[:1]),
        [state],
    )

    def work() -> float:
        states[0], metrics = step(states[0], batch)
        return float(metrics["loss"])

    return work, _same


def torch_step(*, compiled: bool, device: str = "cpu") -> tuple:
    from peers.torch_triscl import make_step

    from trisl_jax._host.cpu import memory

    _choose("cpu")
    memory.keep_freed_memory()
    _, state, batch = _paper_trainer()
    return make_step(state.params, batch, compiled=compiled, device=device), _same


def waveform_sweep(platform: str) -> tuple:
    """Its result is the number of pulses, and the accuracy at each SNR."""
    import lpi
    from trisl_jax import configs

    _choose(platform)
    model, plan = lpi.load(), {"sweep.per_class": SWEPT_PER_CLASS, "sweep.snr_db": SNRS_DB}
    config = configs.override(model.config, plan)

    def summary(sweep: Any) -> tuple[int, list[float]]:
        return sum(len(c.truth) for c in sweep.cells), [c.right.mean() for c in sweep.cells]

    return lambda: lpi.sweep(model, config), summary


def _small_model() -> Any:
    import lpi
    from trisl_jax import configs

    overrides = {"data.labelled": 20, "data.unlabelled": 0, "sweep.per_class": 32}
    return lpi.train(configs.load("lpi", "paper", overrides))


def snr_sweep() -> tuple:
    import lpi

    model = _small_model()
    return lambda: lpi.sweep(model), lambda sweep: [cell.right.mean() for cell in sweep.cells]


def numpy_snr_sweep() -> tuple:
    from peers.numpy_lpi import features, pulse

    model, rng = _small_model(), np.random.default_rng(0)
    pca, svm = (type(part)(*map(np.asarray, part)) for part in (model.pca, model.svm))

    def accuracy(snr_db: float) -> float:
        x = [features(pulse(rng, name, snr_db, fixed=True)) for name in model.classes * 32]
        guesses = svm.margins((x - pca.mean) @ pca.components.T).argmax(axis=1)
        return np.mean(guesses == np.arange(len(x)) % 9)

    return lambda: [accuracy(snr_db) for snr_db in SNRS_DB], _same
