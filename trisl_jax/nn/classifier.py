"""An encoder with its heads, and the slow copy that BYOL and MoCo add."""

import inspect
from typing import Any

import flax.linen as nn
import jax
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from trisl_jax.errors import UserError


def accepted(module: nn.Module, **options: Any) -> dict[str, Any]:
    """Those of the options that a module's call takes.

    They are `train`, and for a module that is random in training `keys`, one for each example.
    """
    names = inspect.signature(module.__call__).parameters
    return {name: value for name, value in options.items() if name in names}


def encode(
    encoder: nn.Module, x: Array, train: bool, keys: PRNGKeyArray | None
) -> dict[str, Array]:
    """An encoder's outputs as a dict, whether it gives one or only the `embedding`."""
    outputs = encoder(x, **accepted(encoder, train=train, keys=keys))
    outputs = outputs if isinstance(outputs, dict) else {"embedding": outputs}
    shape: tuple[int, ...] = getattr(outputs.get("embedding"), "shape", ())
    if len(shape) != 2 or shape[0] != len(x):
        raise UserError(
            f"The encoder maps the shape {x.shape} to {shape}. Make it give (batch, features), "
            "as by a mean over time."
        )
    return outputs


def _head(z: Float[Array, "batch d"], width: int) -> Float[Array, "batch width"]:
    return nn.Dense(width)(nn.relu(nn.Dense(z.shape[-1])(z)))


class Classifier(nn.Module):
    """An encoder and one linear layer.

    The encoder gives an embedding, or a dict that holds it under that name beside other outputs.

    Attributes:
        projection: If positive, the width of the head of equations 11 and 12, whose output
            the contrastive losses then see in place of the encoder's.

    >>> from trisl_jax.nn import STARSN
    >>> network, x = Classifier(STARSN((4, 8)), classes=6), jax.numpy.ones((2, 64, 3))
    >>> jax.eval_shape(network.init_with_output, jax.random.key(0), x)[0]["logits"].shape
    (2, 6)
    """

    encoder: nn.Module
    classes: int
    projection: int = 0

    @nn.compact
    def __call__(
        self, x: Array, train: bool = False, keys: PRNGKeyArray | None = None
    ) -> dict[str, Array]:
        outputs = encode(self.encoder, x, train, keys)
        z = outputs["embedding"]
        logits = nn.Dense(self.classes)(z)
        z = _head(z, self.projection) if self.projection else z
        return outputs | {"embedding": z, "logits": logits}


class MomentumPair(nn.Module):
    """A classifier beside a moving average of itself, through which no gradient flows.

    In training it also gives the average's embedding as `target`.

    Attributes:
        predictor: Whether a head gives a `prediction` of the target. BYOL needs one, and MoCo none.
    """

    online: Classifier
    momentum: float
    predictor: bool = True

    @nn.compact
    def __call__(
        self, x: Array, train: bool = False, keys: PRNGKeyArray | None = None
    ) -> dict[str, Array]:
        outputs = self.online(x, train, keys)
        if self.predictor:
            outputs["prediction"] = _head(outputs["embedding"], outputs["embedding"].shape[-1])
        network, variables = self.online.unbind()
        slow = self.variable("average", "params", lambda: variables["params"])
        if train:
            fast = jax.lax.stop_gradient(variables["params"])
            slow.value = optax.incremental_update(fast, slow.value, 1 - self.momentum)
            rngs = {"dropout": self.make_rng("dropout")} if self.has_rng("dropout") else {}
            copy = {**variables, "params": slow.value}
            target, _ = network.apply(copy, x, True, keys, mutable=True, rngs=rngs)
            outputs["target"] = target["embedding"]
        return outputs
