"""The network of the `default` and `modulations` recipes.

A small *sieve* first finds false pulses, which are taken out. Then each of PRI, RF and PW goes
through shrinkage blocks and attention. The views know which pulses they inserted and dropped,
so the sieve and the count of lost pulses are learnt without any label.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from trisl_jax import losses
from trisl_jax.errors import UserError
from trisl_jax.nn import ChannelAttention, ShrinkageBlock, SpatialAttention
from trisl_jax.nn.classifier import encode
from trisl_jax.nn.pooling import Features, Mask, peak, time_mean
from trisl_jax.pdw.features import recurrences
from trisl_jax.pdw.impairments import Received, Train, keep_pulses
from trisl_jax.training.method import Branches
from trisl_jax.training.terms import joined

MAX_SPAN = 10
"""The network tells intervals of 1 to 9 PRIs apart; the last class is 10 or more."""
_FOLD = 4
"""How many steps a stream joins into one, which it does twice."""


def remove_false(x: Train, true: Bool[Array, " pulses"]) -> Received:
    """Takes out false pulses and rejoins the intervals that they split.

    A row may carry the time to the next pulse or the time since the last. Read the wrong way,
    fragments of intervals remain, so the reading that leaves fewer short ones is right.
    """
    later = jnp.roll(x[:, 0], -1).at[-1].set(x[-1, 0])
    other = x.at[:, 0].set(jnp.where((later > 0) & (x[:, 0] > 0), later, x[:, 0]))
    readings = [keep_pulses(train, true) for train in (x, other)]
    inner = jnp.arange(len(x)) < jnp.sum(readings[0].source >= 0) - 1
    first, second = (jnp.sum(jnp.where(inner, r.pdw[:, 0], 1) ** -0.5 * inner) for r in readings)
    return jax.tree.map(lambda a, b: jnp.where(second < 0.99 * first, b, a), *readings)


def _mix(x: Features, width: int, *, fold: int = 1) -> Features:
    """A linear map of each `fold` steps in a row, as one plain product: the fastest on a CPU."""
    return nn.Dense(width)(x.reshape(-1, fold * x.shape[-1])).reshape(len(x), -1, width)


class Sieve(nn.Module):
    """The log-odds that each pulse is the emitter's, and a summary of the train as it came."""

    width: int = 32

    @nn.compact
    def __call__(self, x: Features, mask: Mask) -> tuple[Float[Array, "batch pulses"], Array]:
        x = nn.relu(_mix(x, self.width)) * mask
        summary = time_mean(x, mask)
        context = nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(summary)))
        x = nn.relu(nn.Conv(self.width, (3,))(x) + context[:, None])
        return _mix(x, 1)[..., 0] + 1, summary


def _sieve(x: Float[Array, "batch pulses 3"]) -> tuple[Array, Array, dict[str, Array]]:
    """The trains without their false pulses, a summary of each as it came, and the verdicts."""
    present = x[..., :1] > 0
    is_true, context = Sieve()(recurrences.of_each(recurrences.sieve_features, x), present)
    x, kept = jax.vmap(remove_false)(x, jax.lax.stop_gradient(is_true) > 0)
    return x, context, {"is_true": is_true, "kept": kept, "present": present[..., 0]}


class Stream(nn.Module):
    """One parameter's summary, and features for each of its pulses."""

    width: int

    @nn.compact
    def __call__(self, x: Features, mask: Mask) -> tuple[Float[Array, "batch d"], Features]:
        x = per_pulse = nn.relu(_mix(x, 32)) * mask
        pooled = [time_mean(x, mask)]
        mask = mask[:, ::_FOLD]
        x = nn.relu(_mix(x, self.width, fold=_FOLD)) * mask
        x = ShrinkageBlock(self.width)(x, mask) * mask
        pooled.append(time_mean(x, mask))
        mask = mask[:, ::_FOLD]
        x = ShrinkageBlock(self.width)(_mix(x, self.width, fold=_FOLD) * mask, mask) * mask
        x = SpatialAttention()(ChannelAttention()(nn.relu(x), mask))
        summary = jnp.concatenate([*pooled, time_mean(x, mask), peak(x, 1)], axis=-1)
        return nn.relu(nn.Dense(96)(nn.LayerNorm()(summary))), per_pulse


class PulseNet(nn.Module):
    """Classifies windows of pulses, shaped (batch, pulses, 3) and padded with zeros.

    Attributes:
        per_parameter: Whether PRI, RF and PW each get their own logits.
    """

    classes: int
    width: int = 48
    per_parameter: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "batch pulses 3"]) -> dict[str, Array]:
        if x.shape[1] % _FOLD**2:
            raise UserError(f"A view gives {x.shape[1]} pulses. Make it a multiple of {_FOLD**2}.")
        x, context, sieved = _sieve(x)
        mask, present = x[..., :1] > 0, sieved["present"][..., None]

        timing, *values = recurrences.of_each(recurrences.stream_features, x)
        pri, per_pulse = Stream(self.width)(timing, mask)
        both, _ = Stream(self.width)(jnp.concatenate(values), jnp.concatenate([mask, mask]))
        rf, pw = jnp.split(both, 2)
        hidden = nn.Conv(32, (3,))(per_pulse) + nn.Dense(32)(pri)[:, None]
        spans = _mix(nn.relu(hidden), MAX_SPAN)

        shares = jnp.concatenate([mask.mean(axis=1), present.mean(axis=1)], axis=-1)
        z = nn.Dense(128)(jnp.concatenate([pri, rf, pw, context, shares], axis=-1))
        if self.per_parameter:
            shared = nn.relu(nn.Dense(32)(z))
            each = [jnp.concatenate([own, shared], axis=-1) for own in (pri, rf, pw)]
            logits = jnp.stack([nn.Dense(self.classes)(own) for own in each], axis=1)
        else:
            logits = nn.Dense(self.classes)(z)
        return {"embedding": z, "logits": logits, "spans": spans, **sieved}


def _repeated_ratios(x: Train) -> Float[Array, "pulses 3"]:
    """The train's compressed `log_ratios`, repeated until they fill its rows.

    A user's encoder has no mask, and padding would look like pulses of constant values to it.
    Uncompressed, a modulation of a few percent would be lost beside one missing pulse.
    """
    rows = jnp.arange(len(x)) % jnp.maximum(jnp.sum(x[:, 0] > 0), 1)
    return recurrences.compress(recurrences.log_ratios(x)).T[rows]


class OwnPulseNet(nn.Module):
    """The sieve, then a user's encoder on the `log_ratios` of the pulses that are left."""

    encoder: nn.Module
    classes: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch pulses 3"],
        train: bool = False,
        keys: PRNGKeyArray | None = None,
    ) -> dict[str, Array]:
        x, _, sieved = _sieve(x)
        outputs = encode(self.encoder, jax.vmap(_repeated_ratios)(x), train, keys)
        return {**outputs, "logits": nn.Dense(self.classes)(outputs["embedding"]), **sieved}


def sieve_loss(branches: Branches, *, on: tuple[str, ...]) -> Scalar:
    """Teaches the sieve which pulses the views inserted."""
    is_true, source, present = (joined(branches, on, f) for f in ("is_true", "source", "present"))
    return losses.masked_mean(optax.sigmoid_binary_cross_entropy(is_true, source >= 0), present)


def span_loss(branches: Branches, *, on: tuple[str, ...]) -> Scalar:
    """Teaches how many of the emitter's PRIs each interval spans."""
    spans, source, kept = (joined(branches, on, f) for f in ("spans", "source", "kept"))
    start = jnp.where(kept >= 0, jnp.take_along_axis(source, kept, axis=1), -1)
    known = (start[:, :-1] >= 0) & (start[:, 1:] >= 0)
    span = jnp.minimum(jnp.diff(start, axis=1), MAX_SPAN)
    return losses.cross_entropy(spans[:, :-1], jnp.where(known, span - 1, -1))
