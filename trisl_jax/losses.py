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


def cosine_similarity(z: Float[Array, "n d"]) -> Float[Array, "n n"]:
    """Equation 16 for every pair of rows. A row of zeros has a finite gradient."""
    unit = z * jax.lax.rsqrt(jnp.maximum(jnp.sum(z**2, axis=-1, keepdims=True), 1e-24))
    return jnp.matmul(unit, unit.T, precision="highest")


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


def supcon(z: Float[Array, "n d"], labels: Int[Array, " n"], *, temperature: float) -> Scalar:
    """The supervised contrastive loss of Khosla et al. (2020), with the sum outside the log."""
    chex.assert_equal_shape_prefix([z, labels], 1)
    labels = jnp.asarray(labels)
    same = labels[:, None] == labels[None, :]
    labelled = (labels[:, None] >= 0) & (labels[None, :] >= 0)
    return contrastive(z, same & labelled, ~same & labelled, temperature=temperature)


def nt_xent(a: Float[Array, "n d"], b: Float[Array, "n d"], *, temperature: float) -> Scalar:
    """Equations 14 to 16: row i of `a` and row i of `b` are two views of one example."""
    chex.assert_equal_shape([a, b])
    example = jnp.tile(jnp.arange(len(a)), 2)
    return supcon(jnp.concatenate([a, b]), example, temperature=temperature)


def cross_entropy(logits: Float[Array, "*n classes"], labels: Int[Array, "*n"]) -> Scalar:
    """Equation 20, averaged over the labelled examples."""
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
    return masked_mean(losses, labels >= 0)


def hybrid(terms: Mapping[str, Scalar], weights: Mapping[str, float]) -> Scalar:
    """Equation 21: the weighted sum of named terms."""
    return jnp.sum(jnp.stack([weights[name] * term for name, term in terms.items()]))
