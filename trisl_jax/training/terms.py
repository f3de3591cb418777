"""The losses of `trisl_jax.losses`, wired to branches so that a config can name them."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Scalar

from trisl_jax import losses
from trisl_jax.training import own_code
from trisl_jax.training.method import Branches


def joined(branches: Branches, names: str | tuple[str, ...], field: str) -> Array:
    """One field of one or several branches, end to end."""
    names = (names,) if isinstance(names, str) else names
    return jnp.concatenate([branches[name][field] for name in names])


def nt_xent(branches: Branches, *, between: tuple[str, str], temperature: float) -> Scalar:
    """Two views of one example attract; all others repel."""
    a, b = (branches[name]["embedding"] for name in between)
    return losses.nt_xent(a, b, temperature=temperature)


def supcon(branches: Branches, *, on: str, temperature: float) -> Scalar:
    """Examples of one class attract."""
    return losses.supcon(branches[on]["embedding"], branches[on]["label"], temperature=temperature)


def cross_entropy(branches: Branches, *, on: str | tuple[str, ...]) -> Scalar:
    """The classifier's loss."""
    return losses.cross_entropy(joined(branches, on, "logits"), joined(branches, on, "label"))


def printed_nt_xent(branches: Branches, *, between: tuple[str, str], temperature: float) -> Scalar:
    """Equations 17 and 18 as printed. The first view holds the anchors."""
    a, b = (branches[name]["embedding"] for name in between)
    return losses.printed_nt_xent(a, b, temperature=temperature)


def printed_supcon(branches: Branches, *, on: str, temperature: float) -> Scalar:
    """Equation 19 as printed."""
    z, labels = branches[on]["embedding"], branches[on]["label"]
    return losses.printed_supcon(z, labels, temperature=temperature)


def byol(branches: Branches, *, between: tuple[str, str]) -> Scalar:
    """Each view predicts the moving average's embedding of the other. Needs `network.momentum`."""
    a, b = (branches[name] for name in between)
    return losses.byol(a["prediction"], b["target"]) + losses.byol(b["prediction"], a["target"])


def moco(
    branches: Branches,
    memory: Float[Array, "size d"] | None,
    *,
    query: str,
    key: str,
    size: int,
    temperature: float,
) -> tuple[Scalar, Float[Array, "size d"]]:
    """MoCo's loss, and its queue with the newest keys in front. Needs `network.momentum`."""
    keys = branches[key]["target"]
    queue = jnp.zeros((size, keys.shape[1])) if memory is None else memory
    loss = losses.moco(branches[query]["embedding"], keys, queue, temperature=temperature)
    return loss, jnp.concatenate([keys, queue])[:size]


def annealed_kl(branches: Branches, *, on: tuple[str, ...], rise: float) -> Scalar:
    """The network's own KL divergence, whose weight rises to 1 over the share `rise` of the run."""
    return jnp.minimum(branches[on[0]]["progress"] / rise, 1) * joined(branches, on, "kl").mean()


def during(branches: Branches, *, span: tuple[float, float], term: str, **options: Any) -> Scalar:
    """Another term, which counts only over a `span` of the run, as in two-stage training."""
    progress = next(iter(branches.values()))["progress"]
    return ((span[0] <= progress) & (progress < span[1])) * own_code.find(term)(branches, **options)


def _guess(branches: Branches, teacher: str, threshold: float) -> Int[Array, " batch"]:
    """The true label where there is one, else the teacher's if it is sure, else −1."""
    branch = branches[teacher]
    probabilities = jax.nn.softmax(branch["logits"])
    guess = jnp.where(probabilities.max(-1) >= threshold, probabilities.argmax(-1), -1)
    return jnp.where(branch["label"] >= 0, branch["label"], guess)


def consistency(
    branches: Branches, *, teacher: str, students: tuple[str, ...], threshold: float
) -> Scalar:
    """Hard views must give the class that an easy view of the same example gives surely."""
    guess = _guess(branches, teacher, threshold)
    each = [losses.cross_entropy(branches[name]["logits"], guess) for name in students]
    return jnp.mean(guess >= 0) * jnp.mean(jnp.stack(each))


def nt_xent_across_classes(
    branches: Branches,
    *,
    between: tuple[str, str],
    teacher: str,
    threshold: float,
    temperature: float,
) -> Scalar:
    """NT-Xent that leaves pairs which are likely of one class out of the negatives."""
    z = joined(branches, between, "embedding")
    guess = jnp.tile(_guess(branches, teacher, threshold), 2)
    example = jnp.tile(jnp.arange(len(z) // 2), 2)
    alike = (guess[:, None] == guess[None, :]) & (guess >= 0)[:, None]
    positive = example[:, None] == example[None, :]
    return losses.contrastive(z, positive, ~alike, temperature=temperature)
