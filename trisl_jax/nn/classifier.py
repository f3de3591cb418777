"""An encoder with its heads, and the slow copy that BYOL and MoCo add."""

import inspect
from typing import Any

import flax.linen as nn
import jax
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from trisl_jax._host.batching import on_cpu
from trisl_jax.nn.stages import in_stages


def noise_for(module: nn.Module, keys: PRNGKeyArray | None) -> dict[str, Any]:
    """A module that is random in training takes `keys`, one for each example."""
    return {"keys": keys} if "keys" in inspect.signature(module.__call__).parameters else {}


def _head(z: Float[Array, "batch d"], width: int) -> Float[Array, "batch width"]:
    return nn.Dense(width)(nn.relu(nn.Dense(z.shape[-1])(z)))


class Classifier(nn.Module):
    """An encoder and one linear layer.

    The encoder gives an embedding, or a dict that holds it under that name beside other outputs.

    Attributes:
        projection: If positive, the width of the head of equations 11 and 12, whose output
            the contrastive losses then see in place of the encoder's.
        staged: Whether a CPU trains the encoder `in_stages`. It must take sequences, and share
            its batch statistics over an `axis_name`.
    """

    encoder: nn.Module
    classes: int
    projection: int = 0
    staged: bool = False

    def _encode(self, x: Array, train: bool, keys: PRNGKeyArray | None) -> PyTree:
        noise = noise_for(self.encoder, keys)
        if not (self.staged and train and on_cpu()) or self.is_initializing():
            return self.encoder(x, train=train, **noise)
        encoder, variables = self.encoder.unbind()

        def apply(x: Array, noise: dict[str, Any]) -> PyTree:
            return encoder.apply(variables, x, train=True, mutable="batch_stats", **noise)

        outputs, updates = in_stages(apply, x, noise)
        for name, statistics in updates["batch_stats"].items():
            self.encoder.put_variable("batch_stats", name, statistics)
        return outputs

    @nn.compact
    def __call__(
        self, x: Array, train: bool = False, keys: PRNGKeyArray | None = None
    ) -> dict[str, Array]:
        outputs = self._encode(x, train, keys)
        outputs = outputs if isinstance(outputs, dict) else {"embedding": outputs}
        z = outputs["embedding"]
        logits = nn.Dense(self.classes)(z)
        z = _head(z, self.projection) if self.projection else z
        return outputs | {"embedding": z, "logits": logits}


class MomentumPair(nn.Module):
    """A classifier beside a moving average of itself, through which no gradient flows.

    In training it also gives the average's embedding as `target`, and a `prediction` of that.
    """

    online: Classifier
    momentum: float

    @property
    def staged(self) -> bool:
        return self.online.staged

    @nn.compact
    def __call__(
        self, x: Array, train: bool = False, keys: PRNGKeyArray | None = None
    ) -> dict[str, Array]:
        outputs = self.online(x, train, keys)
        outputs["prediction"] = _head(outputs["embedding"], outputs["embedding"].shape[-1])
        network, variables = self.online.unbind()
        slow = self.variable("average", "params", lambda: variables["params"])
        if train:
            fast = jax.lax.stop_gradient(variables["params"])
            slow.value = optax.incremental_update(fast, slow.value, 1 - self.momentum)
            copy = {**variables, "params": slow.value}
            target, _ = network.apply(copy, x, True, keys, mutable="batch_stats")
            outputs["target"] = target["embedding"]
        return outputs
