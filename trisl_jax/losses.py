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
    """Equation 16 for every row of `a` with every row of `b`, or of `a` itself.

    Args:
        a, b: Embeddings.

    Returns:
        A value from −1 to 1 for each pair.

    >>> cosine_similarity(jnp.array([[2.0, 0.0], [0.0, 3.0]])).round(3).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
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
    """Equation 15 for any choice of pairs, averaged over the anchors that have a positive.

    Args:
        z: Embeddings.
        positive, negative: For each anchor, the examples that it attracts and repels. The diagonal
            is ignored.
        temperature: Divides the cosine similarities.

    Returns:
        The loss; 0 if no anchor has a positive.

    >>> same = jnp.array([0, 0, 1, 1])[:, None] == jnp.array([0, 0, 1, 1])
    >>> round(float(contrastive(jnp.ones((4, 2)), same, ~same, temperature=0.5)), 3)  # log 3
    1.099
    """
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
    """The supervised contrastive loss of Khosla et al. (2020), with the sum outside the log.

    Args:
        z: Embeddings.
        labels: Their classes. Unlabelled examples take no part.
        temperature: Divides the cosine similarities.

    Returns:
        The mean over the examples that have a classmate.

    >>> z = jnp.array([[1.0, 0.0], [1.0, 0.1], [0.0, 1.0], [0.1, 1.0]])
    >>> apart, mixed = jnp.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    >>> bool(supcon(z, apart, temperature=0.5) < supcon(z, mixed, temperature=0.5))
    True
    """
    chex.assert_equal_shape_prefix([z, labels], 1)
    same, labelled = _pairs(labels)
    return contrastive(z, same & labelled, ~same & labelled, temperature=temperature)


def nt_xent(a: Float[Array, "n d"], b: Float[Array, "n d"], *, temperature: float) -> Scalar:
    """Equations 14 to 16: row i of `a` and row i of `b` are two views of one example.

    Args:
        a, b: The embeddings of two views.
        temperature: Divides the cosine similarities.

    Returns:
        The mean over all 2n anchors.

    >>> round(float(nt_xent(jnp.eye(2), jnp.eye(2), temperature=1.0)), 3)  # log(1 + 2/e)
    0.551
    """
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
    """Equations 17 and 18 as printed: `a` are the anchors, and no positive is below the line.

    Args:
        a, b: The embeddings of two views.
        temperature: Divides the cosine similarities.

    Returns:
        The mean over the anchors. It can be negative.

    >>> round(float(printed_nt_xent(jnp.eye(2), jnp.eye(2), temperature=1.0)), 3)
    -1.0
    """
    own = jnp.eye(len(a), dtype=bool)
    return _log_ratio(cosine_similarity(a, b) / temperature, own, ~own)


def printed_supcon(
    z: Float[Array, "n d"], labels: Int[Array, " n"], *, temperature: float
) -> Scalar:
    """Equation 19 as printed: the sum over classmates, divided by the sum over the others.

    Args:
        z: Embeddings.
        labels: Their classes.
        temperature: Divides the cosine similarities.

    Returns:
        The mean over the examples that have both a classmate and another.

    >>> round(float(printed_supcon(jnp.ones((4, 2)), jnp.array([0, 0, 1, 1]), temperature=1.0)), 3)
    0.693
    """
    same, labelled = _pairs(labels)
    classmates = same & labelled & ~jnp.eye(len(z), dtype=bool)
    return _log_ratio(cosine_similarity(z) / temperature, classmates, ~same & labelled)


def byol(prediction: Float[Array, "n d"], target: Float[Array, "n d"]) -> Scalar:
    """The squared distance between unit vectors (Grill et al., 2020). The target stays fixed.

    Args:
        prediction: What the trained network predicts of the target.
        target: The moving average's embedding of another view.

    Returns:
        The mean over the batch, from 0 to 4.

    >>> round(float(byol(jnp.eye(2), -jnp.eye(2))), 3)
    4.0
    """
    apart = unit(prediction) - unit(jax.lax.stop_gradient(target))
    return jnp.mean(jnp.sum(apart**2, axis=-1))


def moco(
    query: Float[Array, "n d"],
    key: Float[Array, "n d"],
    queue: Float[Array, "m d"],
    *,
    temperature: float,
) -> Scalar:
    """InfoNCE against a queue of earlier keys (He et al., 2020). Rows of zeros are empty places.

    Args:
        query: The trained network's embeddings.
        key: The moving average's embeddings of another view. They get no gradient.
        queue: Earlier keys, which are the negatives.
        temperature: Divides the cosine similarities.

    Returns:
        The mean over the queries.

    >>> one = jnp.ones((1, 2))
    >>> round(float(moco(one, one, jnp.ones((3, 2)), temperature=0.2)), 3)  # log 4
    1.386
    """
    key, queue = jax.lax.stop_gradient((key, queue))
    positive = jnp.sum(unit(query) * unit(key), axis=-1, keepdims=True)
    negative = jnp.where(queue.any(axis=1)[None], cosine_similarity(query, queue), -1e9)
    return -jax.nn.log_softmax(jnp.hstack([positive, negative]) / temperature)[:, 0].mean()


def cross_entropy(logits: Float[Array, "*n classes"], labels: Int[Array, "*n"]) -> Scalar:
    """Equation 20, averaged over the labelled examples.

    Args:
        logits: A score for each class, on the last axis.
        labels: The true classes.

    Returns:
        The loss in nats; 0 if no example has a label.

    >>> round(float(cross_entropy(jnp.zeros((2, 4)), jnp.array([3, -1]))), 3)  # log 4
    1.386
    """
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
    return masked_mean(losses, labels >= 0)


def hybrid(terms: Mapping[str, Scalar], weights: Mapping[str, float]) -> Scalar:
    """Equation 21: the weighted sum of named terms.

    Args:
        terms: Scalar losses, by name.
        weights: A weight for each name.

    Returns:
        The total loss.

    >>> float(hybrid({"a": jnp.array(2.0), "b": jnp.array(1.0)}, {"a": 0.25, "b": 1.0}))
    1.5
    """
    return jnp.sum(jnp.stack([weights[name] * term for name, term in terms.items()]))
