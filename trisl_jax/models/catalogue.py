"""A track's recipes and shipped models, and opening a model of one of them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError, check_choice
from trisl_jax.models import storage
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.models.storage import Stored
from trisl_jax.training import settings

Model = PathLike | Recogniser
"""A shipped model's name, the workdir of a `train` run, or a loaded model."""


class Catalogue:
    """A subclass gives these attributes."""

    name: str
    recipes: Mapping[str, type[Recogniser]]
    """The one table from a recipe's name to its class."""
    shipped: Path
    usual_model: str

    def resolve(self, config: Any) -> dict[str, Any]:
        """The config as a plain dict, or an error before any work is done."""
        config = settings.resolve(config, self.name)
        self.recipe(config).check(config)
        return config

    def recipe(self, config: Mapping[str, Any]) -> type[Recogniser]:
        check_choice("config.recipe", config["recipe"], self.recipes)
        return self.recipes[config["recipe"]]

    def read_model(self, model: Model | None) -> Stored:
        """A model of this track as plain data."""
        if isinstance(model, Recogniser):
            return self.load(model).stored()
        if not isinstance(model, str | os.PathLike | None):
            raise UserError(
                f"The model is a {type(model).__name__}. Give a shipped model's name, a workdir "
                "or a loaded model. To train and sweep a config, call `sweep_recipe`."
            )
        folder = storage.find(model or self.usual_model, self.name, self.shipped)
        stored = storage.read(folder)
        with storage.opening(folder):
            self._check_track(folder, stored.config["track"])
        return stored

    def _check_track(self, name: PathLike, other: str) -> None:
        if other != self.name:
            raise UserError(f"{name} is a model of the {other} track. Use `trisl {other}`.")

    def restore(self, stored: Stored, name: PathLike, encoder: Any = None) -> Recogniser:
        with storage.opening(name):
            recipe = self.recipes[stored.config["recipe"]]
        return recipe.open(stored, name, encoder)

    def load(self, model: Model | None = None, *, encoder: Any = None) -> Recogniser:
        """Opens a model. No code from its folder runs.

        Args:
            model: A shipped model's name or the workdir of a `train` run. By default it is
                `modulations` on the pdw track and `waveforms` on the lpi track.
            encoder: For a model that was trained with a Flax module of your own, that module
                again: its class, an instance, or `"file.py:Name"`.

        Returns:
            A `Recogniser`, which is a pytree that can be called.

        >>> from trisl_jax import pdw
        >>> pdw.load("modes").classes
        ('MODE1', 'MODE2', 'MODE3', 'MODE4', 'MODE5', 'MODE6')
        """
        if isinstance(model, Recogniser):
            self._check_track("This", model.config["track"])
            return model
        return self.restore(self.read_model(model), model or self.usual_model, encoder)

    def trained(self, config: Mapping[str, Any], workdir: Path) -> Recogniser:
        """The model that this config left in a workdir. The config names any encoder again."""
        encoder = config.get("network", {}).get("encoder")
        is_own = encoder not in getattr(self.recipe(config), "ENCODERS", ())
        return self.load(workdir, encoder=encoder if is_own else None)
