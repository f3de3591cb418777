"""What every recipe's model is: a pytree with a pure call."""

import functools
import json
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from trisl_jax._host.batching import in_blocks
from trisl_jax._host.files import PathLike, to_json
from trisl_jax.errors import UserError, printable
from trisl_jax.models import fields, storage
from trisl_jax.models.assessment import Assessment
from trisl_jax.models.decisions import FAMILIAR, Decisions
from trisl_jax.models.storage import Stored
from trisl_jax.training import own_code, settings
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import class_numbers
from trisl_jax.training.workdir import Claim, training_part

_BLOCK_ELEMENTS = 2**19
"""A call on more input values than this goes through them in blocks, to bound its memory."""


class Outputs(NamedTuple):
    """What a model makes of examples. Every field starts with the input's leading axes."""

    logits: Float[Array, "... logits"]
    """Already divided by the temperature. Entry i is `classes[i]`; an extra class comes last."""
    embedding: Float[Array, "... features"]
    """Where the model puts the example, before it classifies."""
    probabilities: Float[Array, "... classes"]
    """Of each of `classes`. The greatest is a record's `confidence`."""
    familiarity: Float[Array, "..."]
    """How like its closest class the example is, from 0 to 1."""

    @property
    def known(self) -> Bool[Array, "..."]:
        """False where the answer is `unknown`, as the familiarity is under a half."""
        return self.familiarity >= FAMILIAR

    def decisions(self) -> Decisions:
        return Decisions(self.probabilities, self.familiarity)  # type: ignore[arg-type]


def compiled[F: Callable[..., Any]](method: F) -> F:
    """`jax.jit` for a recogniser's method. Models that differ only in config share a program."""
    jitted = jax.jit(method)

    def bare(node: Any) -> Any:
        inner = {name: bare(v) for name, v in vars(node).items() if isinstance(v, Recogniser)}
        return node.replace(config_json="", assessment=None, **inner)

    @functools.wraps(method)
    def call(self: "Recogniser", *arguments: Any) -> Any:
        return jitted(bare(self), *arguments)

    return call  # type: ignore[return-value]


def _as_array(x: Any) -> Array:
    try:
        return jnp.asarray(x)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"x is a {type(x).__name__}, and makes no array of numbers. Give the model examples "
            "of one length. Files, records and examples of several lengths go to `predict`."
        ) from error


def training_claim(workdir: Path, config: Mapping[str, Any], **identity: Any) -> Claim:
    """The claim of a training run on its workdir."""
    outputs = (storage.HEADER, storage.WEIGHTS, "metrics.jsonl", "checkpoints")
    if "views" in config:
        identity["code"] = own_code.fingerprint(config)
    return Claim(workdir / "run.json", {"config": training_part(config), **identity}, outputs)


class Recogniser(struct.PyTreeNode, kw_only=True, eq=False, repr=False):  # type: ignore[call-arg]
    """A trained model. Its arrays are leaves and its settings are static, so it is a pytree.

    Each recipe has a subclass. `model.replace(...)` gives a changed copy.

    Attributes:
        classes: The names of the classes.
        calibrated: Whether a confidence is a probability, and does not only rank the answers.
        assessment: How it answered labelled examples that it had not learnt from, if any.
        config: A copy of the config that made it, as a dict.
    """

    classes: tuple[str, ...] = fields.derived()
    config_json: str = fields.derived()
    calibrated: bool = fields.setting(bool, False)
    assessment: Assessment | None = fields.setting(Assessment, None)

    EXAMPLE: ClassVar[tuple[str | int, ...]]
    """The shape of one example, with a name for the axis of any length."""
    SIMULATES: ClassVar[bool] = False
    """Whether the recipe draws its data from `config.sources`, and takes none of a user's."""
    PER_CONDITION: ClassVar[bool] = False
    """Whether `sweep_recipe` trains it anew under each condition, as the LPI paper does."""
    ON_ONE_HOST: ClassVar[bool] = False
    """Whether one host fits it, with no steps to resume."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(kw_only=True, eq=False, repr=False)

    # What each recipe's class supplies.

    def forward(self, x: Array) -> Outputs:
        """The pure call, on a batch with one leading axis."""
        raise NotImplementedError

    def run(self, examples: Sequence[Any]) -> Outputs:
        """The outputs for ragged examples, which the host first makes regular."""
        raise NotImplementedError

    def describe(self, examples: Sequence[Any], **options: Any) -> list[Any]:
        """The record that `predict` gives for each example."""
        raise NotImplementedError

    @classmethod
    def fit(
        cls, config: dict[str, Any], data: Examples, workdir: Path | None, start: Stored | None
    ) -> Self:
        """Trains the recipe, from the weights of `start` if it names any. It claims the workdir."""
        raise NotImplementedError

    def verify(self) -> None:
        """Raises a ValueError if the arrays do not fit the classes and the config."""
        raise NotImplementedError

    @classmethod
    def check(cls, config: Mapping[str, Any]) -> None:
        """Raises if the recipe cannot run with this config. It is called before any work."""

    @classmethod
    def derive(cls, config: Mapping[str, Any], classes: int, encoder: Any) -> dict[str, Any]:
        """The class's `derived` fields. This is where a config is unpacked."""
        return {}

    # What follows from those.

    def __call__(self, x: ArrayLike) -> Outputs:
        """Recognises examples of one length. It is pure, and works under `jit`, `vmap` and `grad`.

        Args:
            x: Pulses shaped (..., samples), or pulse trains shaped (..., pulses, 3).

        Returns:
            The logits, embedding, probabilities and familiarity of each example. It fits nothing
            to the examples, so unlike `predict` it heeds no measured value.

        >>> import lpi
        >>> model = lpi.load("waveforms")
        >>> out = model(lpi.simulate_pulse(jax.random.key(0), "Costas", snr_db=0.0))
        >>> model.classes[out.logits.argmax()], bool(out.known)
        ('Costas', True)
        """
        x, rank = _as_array(x), len(self.EXAMPLE)
        leading, shape = x.shape[:-rank], x.shape[-rank:]
        if x.ndim < rank or shape[1:] != self.EXAMPLE[1:] or not x.size:
            wanted = ", ".join(map(str, self.EXAMPLE))
            raise UserError(f"x has the shape {x.shape}. Give the model (..., {wanted}).")
        batch = x.reshape(-1, *shape).astype(jnp.promote_types(x.dtype, jnp.float32))
        # An example of zeros only fills a batch. The features have no slope there, and give NaN.
        is_filled = batch.any(axis=range(1, rank + 1), keepdims=True)
        batch = jnp.where(is_filled, batch, jax.lax.stop_gradient(batch))
        outputs = self.forward(batch) if x.size <= _BLOCK_ELEMENTS else self._in_blocks(batch)
        return jax.tree.map(lambda a: a.reshape(*leading, *a.shape[1:]), outputs)

    @compiled
    def _in_blocks(self, x: Array) -> Outputs:
        return in_blocks(self.forward, x, size=max(_BLOCK_ELEMENTS // math.prod(x.shape[1:]), 1))

    def recognise(self, examples: Sequence[Any]) -> Decisions:
        """The final answers for ragged examples, which `predict` and `score` report."""
        return self.run(examples).decisions()

    def recognise_simulated(self, x: Array) -> Decisions:
        """The answers for a simulator's batch, which stays on its device."""
        return self.forward(x).decisions()

    def tested(self, config: dict[str, Any]) -> dict[str, Any]:
        """The config whose `data` a sweep simulates."""
        return config

    def truth(self, labels: Sequence[str]) -> Int[np.ndarray, " n *parts"]:
        """The right answer for each label, as a place in `classes`; −1 if it is untaught."""
        return class_numbers(labels, self.classes)

    @property
    def config(self) -> dict[str, Any]:
        return json.loads(self.config_json)

    @property
    def own_encoder(self) -> str | None:
        """The name under which a user's own module was trained, if the model has one."""
        return None

    @classmethod
    def create(
        cls,
        config: Mapping[str, Any],
        classes: Sequence[str],
        encoder: Any = None,
        /,
        **values: Any,
    ) -> Self:
        """A model from its config and its fitted fields. `encoder` is a user's own module."""
        derived = cls.derive(config, len(classes), encoder)
        return cls(classes=tuple(classes), config_json=to_json(config), **derived, **values)

    @classmethod
    def restore(cls, stored: Stored, encoder: Any = None) -> Self:
        return cls.create(
            stored.config, stored.classes, encoder, **fields.unflatten(cls, stored, encoder)
        )

    @classmethod
    def open(cls, stored: Stored, name: PathLike, encoder: Any = None) -> Self:
        """`restore`, with a check of whatever a checksum does not vouch for."""
        with storage.opening(name):
            model = cls.restore(stored, encoder)
            if encoder is not None and not model.own_encoder:
                raise UserError(f"{name} has no encoder of your own. Leave the encoder out.")
            if encoder is not None or not stored.is_sealed:
                settings.check_saved(stored.config, stored.classes)
                model.verify()
        return model

    def stored(self) -> Stored:
        return fields.flatten(self)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Writes `model.json` and `weights.safetensors`, which `load` and `--model` open.

        Args:
            folder: It is made if need be.
            overwrite: Whether a model that is already there may be replaced.

        >>> from trisl_jax import pdw
        >>> pdw.load("modes").replace(classes=tuple("ABCDEF")).save("renamed")
        >>> pdw.load("renamed").classes[0]
        'A'
        """
        settings.check_saved(self.config, self.classes)
        self.verify()
        storage.write(self.stored(), folder, overwrite=overwrite)

    def __repr__(self) -> str:
        numbers = sum(math.prod(getattr(leaf, "shape", ())) for leaf in jax.tree.leaves(self))
        listed = printable(", ".join(map(str, self.classes)))
        names = textwrap.shorten(listed, 160, placeholder=" ...")
        return (
            f"{type(self).__name__}(\n  {len(self.classes)} classes: {names}\n"
            f"  input (..., {', '.join(map(str, self.EXAMPLE))}); {numbers:,} numbers; "
            f"{'calibrated' if self.calibrated else 'uncalibrated'}\n)"
        )
