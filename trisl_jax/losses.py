"""Contrastive losses, as pure functions of arrays.

Embeddings are (batch, features) and need no normalising first. Labels are integers, and −1
means unlabelled. Equation numbers are those of the TriSCL paper.
"""

from collections.abc import Mapping

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, Scalar


def unit(z: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """Rows of length one. A row of zeros stays so, and has a finite gradient."""
    return z * jax.lax.rsqrt(jnp.maximum(jnp.sum(z**2, axis=-1, keepdims=True), 1e-24))


def cosine_similarity(
    a: Float[Array, "n d"], b: Float[Array, "m d"] | None = None
) -> Float[Array, "n m"]:
    """Equation 16 for every row of `a` with every row of `b`, or of `a` itself."""
    return jnp.matmul(unit(a), unit(a if b is None else b).T, precision="highest")


def masked_mean(values: Float[Array, "*n"], where: Bool[Array, "*n"]) -> Scalar:
    """The mean of the chosen values; 0 if none is chosen."""
    return jnp.sum(jnp.where(where, values, 0)) / jnp.maximum(jnp.sum(where), 1)


def contrastive(
    z: Float[Array, "n d"],
    positive: Bool[Array, "n n"],
    negative: Bool[Array, "n n"],
    *,
    temperature: float,
) -> Scalar:
    """Equation 15 for any choice of pairs, averaged over the anchors that have a positive."""
    others = ~jnp.eye(len(z), dtype=bool)
    positive, negative = positive & others, negative & others
    logits = jnp.where(positive | negative, cosine_similarity(z) / temperature, -1e9)
    per_anchor = jax.vmap(masked_mean)(-jax.nn.log_softmax(logits), positive)
    return masked_mean(per_anchor, positive.any(axis=1))


def _pairs(labels: Int[Array, " n"]) -> tuple[Bool[Array, "n n"], Bool[Array, "n n"]]:
    """Which pairs have the same label, and which have two labels."""
    labels = jnp.asarray(labels)
    return labels[:, None] == labels[None, :], (labels[:, None] >= 0) & (labels[None, :] >= 0)


def supcon(z: Float[Array, "n d"], labels: Int[Array, " n"], *, temperature: float) -> Scalar:
    """The supervised contrastive loss of Khosla et al. (2020), with the sum outside the log."""
    chex.assert_equal_shape_prefix([z, labels], 1)
    same, labelled = _pairs(labels)
    return contrastive(z, same & labelled, ~same & labelled, temperature=temperature)


def nt_xent(a: Float[Array, "n d"], b: Float[Array, "n d"], *, temperature: float) -> Scalar:
    """Equations 14 to 16: row i of `a` and row i of `b` are two views of one example."""
    chex.assert_equal_shape([a, b])
    example = jnp.tile(jnp.arange(len(a)), 2)
    return supcon(jnp.concatenate([a, b]), example, temperature=temperature)


def _log_ratio(
    logits: Float[Array, "n m"], above: Bool[Array, "n m"], below: Bool[Array, "n m"]
) -> Scalar:
    """The mean of −log(Σ above / Σ below), over the rows that have both."""
    top, bottom = (jax.nn.logsumexp(jnp.where(m, logits, -1e9), axis=1) for m in (above, below))
    return masked_mean(bottom - top, above.any(axis=1) & below.any(axis=1))


def printed_nt_xent(
    a: Float[Array, "n d"], b: Float[Array, "n d"], *, temperature: float
) -> Scalar:
    """Equations 17 and 18 as printed: `a` are the anchors, and no positive is below the line."""
    own = jnp.eye(len(a), dtype=bool)
    return _log_ratio(cosine_similarity(a, b) / temperature, own, ~own)


def printed_supcon(
    z: Float[Array, "n d"], labels: Int[Array, " n"], *, temperature: float
) -> Scalar:
    """Equation 19 as printed: the sum over classmates, divided by the sum over the others."""
    same, labelled = _pairs(labels)
    classmates = same & labelled & ~jnp.eye(len(z), dtype=bool)
    return _log_ratio(cosine_similarity(z) / temperature, classmates, ~same & labelled)


def byol(prediction: Float[Array, "n d"], target: Float[Array, "n d"]) -> Scalar:
    """The squared distance between unit vectors (Grill et al., 2020). The target stays fixed."""
    apart = unit(prediction) - unit(jax.lax.stop_gradient(target))
    return jnp.mean(jnp.sum(apart**2, axis=-1))


def moco(
    query: Float[Array, "n d"],
    key: Float[Array, "n d"],
    queue: Float[Array, "m d"],
    *,
    temperature: float,
) -> Scalar:
    """InfoNCE against a queue of earlier keys (He et al., 2020). Rows of zeros are empty places."""
    key, queue = jax.lax.stop_gradient((key, queue))
    positive = jnp.sum(unit(query) * unit(key), axis=-1, keepdims=True)
    negative = jnp.where(queue.any(axis=1)[None], cosine_similarity(query, queue), -1e9)
    return -jax.nn.log_softmax(jnp.hstack([positive, negative]) / temperature)[:, 0].mean()


def cross_entropy(logits: Float[Array, "*n classes"], labels: Int[Array, "*n"]) -> Scalar:
    """Equation 20, averaged over the labelled examples."""
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
    return masked_mean(losses, labels >= 0)


def hybrid(terms: Mapping[str, Scalar], weights: Mapping[str, float]) -> Scalar:
    """Equation 21: the weighted sum of named terms."""
    return jnp.sum(jnp.stack([weights[name] * term for name, term in terms.items()]))
