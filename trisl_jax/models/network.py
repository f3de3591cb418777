"""The recognisers whose network the shared trainer fits."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import PyTree

from trisl_jax.errors import UserError, check_choice
from trisl_jax.models import fields, storage
from trisl_jax.models.recogniser import Recogniser, training_claim
from trisl_jax.models.storage import Stored
from trisl_jax.training import loop, own_code
from trisl_jax.training.examples import Examples
from trisl_jax.training.step import Batch, State, Trainer, build_trainer, initial_state


def find_encoder(named: Any) -> nn.Module:
    """A user's Flax module, from its name, its class or itself."""
    found = own_code.find(named)
    is_class = inspect.isclass(found) and issubclass(found, nn.Module)
    if not (is_class or isinstance(found, nn.Module)):
        raise UserError(f"The encoder {named} is no Flax module. Derive it from flax.linen.Module.")
    try:
        return found() if is_class else found  # type: ignore[return-value]
    except TypeError as error:
        raise UserError(
            f"The encoder {named} cannot be made ({error}). Give each of its fields a default."
        ) from error


def _shapes(variables: PyTree) -> dict[str, tuple[int, ...]]:
    return {path: leaf.shape for path, leaf in flatten_dict(variables, sep="/").items()}


class Task(NamedTuple):
    """A recipe and its data, ready to be trained one step at a time."""

    trainer: Trainer
    """What `make_step` takes."""
    batch: Callable[[int], Batch]
    """The batch of each step, from 0. It is a pure function."""
    model: "NetworkRecogniser"
    """The model as it is before training."""
    calibrate: Callable[[Any], "NetworkRecogniser"]
    identity: Mapping[str, Any]
    """What, beside the config, makes this run another."""

    def initial_state(self) -> State:
        """The state before the first step, with the weights that `config.init` names, if any."""
        state, start = initial_state(self.trainer, self.batch(0)), self.model.network
        flat = flatten_dict(state.variables()) | flatten_dict(start)
        return initial_state(self.trainer, self.batch(0), unflatten_dict(flat)) if start else state

    def finish(self, state: State) -> "NetworkRecogniser":
        """The model with the state's weights, calibrated if its recipe and data allow."""
        return self.calibrate(
            self.model.replace(network=jax.device_put(jax.device_get(state.variables())))
        )


class NetworkRecogniser(Recogniser):
    """A recogniser around a Flax module.

    Attributes:
        module: The Flax module.
        network: Its variables.
    """

    module: nn.Module = fields.derived()
    network: PyTree = fields.arrays()

    ENCODERS: ClassVar[tuple[str, ...]]
    """The library's own choices of `config.network.encoder`. The first is the usual one."""
    RETIRED: ClassVar[tuple[str, ...]] = ()
    """Those that saved models may name, but that can no longer be trained."""
    EXTRA_CLASSES: ClassVar[int] = 0
    """How many logits follow those of the classes."""

    @classmethod
    def build(cls, classes: int, encoder: Any, **options: Any) -> nn.Module:
        """The network, from `config.network`. `encoder` is one of `ENCODERS`, or a module."""
        raise NotImplementedError

    def input_shape(self) -> jax.ShapeDtypeStruct:
        """That of a batch of one, as the module takes it."""
        raise NotImplementedError

    @classmethod
    def prepare(cls, config: dict[str, Any], data: Examples, start: Stored | None) -> Task:
        """Reads the data, and gives all that training needs."""
        raise NotImplementedError

    @classmethod
    def derive(cls, config: Mapping[str, Any], classes: int, encoder: Any) -> dict[str, Any]:
        options = {"encoder": cls.ENCODERS[0], **config["network"]}
        if options["encoder"] not in cls.ENCODERS + cls.RETIRED:
            if encoder is None:
                raise UserError(
                    f"This model was trained with an encoder of your own, {options['encoder']}, "
                    "and loading a model runs no code by itself. Name the module again: "
                    "--encoder=FILE.py:NAME, or in Python load(model, encoder=...)."
                )
            options["encoder"] = find_encoder(encoder)
        return {"module": cls.build(classes, **options)}

    @classmethod
    def check(cls, config: Mapping[str, Any]) -> None:
        encoder = config["network"].get("encoder", cls.ENCODERS[0])
        if isinstance(encoder, str) and ":" not in encoder:
            check_choice("config.network.encoder", encoder, [*cls.ENCODERS, "FILE.py:NAME"])
        if encoder in cls.ENCODERS:
            cls.derive(config, 2, None)

    @classmethod
    def untrained(cls, config: Mapping[str, Any], classes: tuple[str, ...], **values: Any) -> Self:
        encoder = config["network"].get("encoder")
        return cls.create(config, classes, encoder, network={}, **values)

    @property
    def own_encoder(self) -> str | None:
        named = self.config["network"].get("encoder", self.ENCODERS[0])
        return None if named in self.ENCODERS + self.RETIRED else named

    def _wanted_shapes(self) -> dict[str, tuple[int, ...]]:
        x = self.input_shape()
        try:
            outputs, variables = jax.eval_shape(self.module.init_with_output, jax.random.key(0), x)
            if self.own_encoder:
                jax.eval_shape(self.module.apply, variables, x)
        except Exception as error:  # A user's module may fail in any way.
            if isinstance(error, UserError) or not self.own_encoder:
                raise
            raise UserError(
                f"The encoder {self.own_encoder} failed with {type(error).__name__}: "
                f"{str(error).splitlines()[0]} It must take (x, train) and give (batch, features), "
                "with no dropout or batch statistics unless `train` is true."
            ) from error
        if outputs["logits"].shape[-1] != len(self.classes) + self.EXTRA_CLASSES:
            raise ValueError("the weights do not fit the classes, whose number has changed")
        return _shapes(variables)

    def verify(self) -> None:
        wanted, found = self._wanted_shapes(), _shapes(self.network)
        if odd := sorted(path for path in wanted | found if wanted.get(path) != found.get(path)):
            misfit = f"{odd[0]} has the shape {found.get(odd[0])}, not {wanted.get(odd[0])}"
            if self.own_encoder:
                raise UserError(
                    f"The weights do not fit this encoder: {misfit}. Name the module that was "
                    f"trained, {self.own_encoder}, as it was then."
                )
            raise ValueError(f"the weights do not fit the classes and the config: {misfit}")

    def _inherited(self, config: Mapping[str, Any], start: Stored) -> PyTree:
        """The weights of `start`, but for a last layer that stands for other classes."""
        theirs, wanted = (
            flatten_dict(start.arrays.get("network", {}), sep="/"),
            self._wanted_shapes(),
        )
        if start.classes != self.classes:  # That layer is whatever grows with one more class.
            derived = self.derive(config, len(self.classes) + 1, config["network"].get("encoder"))
            grown = self.replace(classes=(*self.classes, ""), **derived)._wanted_shapes()
            wanted = {path: shape for path, shape in wanted.items() if grown[path] == shape}
        for path, shape in wanted.items():
            if path not in theirs or theirs[path].shape != shape:
                raise UserError(
                    f"config.init has no weights of the shape {shape} for {path}. Start from a "
                    "model of the same recipe, with the same config.network."
                )
        return unflatten_dict({path: theirs[path] for path in wanted}, sep="/")

    def task(
        self,
        config: Mapping[str, Any],
        batch: Callable[[int], Batch],
        start: Stored | None,
        **identity: Any,
    ) -> Task:
        """The task of training this model on those batches."""
        if self.own_encoder:
            self._wanted_shapes()
        model = self.replace(network=self._inherited(config, start)) if start else self
        identity |= {"init": storage.digest(start)} if start else {}
        return Task(build_trainer(self.module, config), batch, model, lambda model: model, identity)

    @classmethod
    def fit(
        cls, config: dict[str, Any], data: Examples, workdir: Path | None, start: Stored | None
    ) -> Self:
        task = cls.prepare(config, data, start)
        claim = training_claim(workdir, config, **task.identity) if workdir else None
        options = {name: config[name] for name in ("log_every", "checkpoint_every", "tensorboard")}
        state = loop.fit(task.trainer, task.initial_state, task.batch, claim, **options)
        return task.finish(state)  # type: ignore[return-value]
