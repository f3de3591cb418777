"""Optimisers. Schedules are in shares of the run, so that they follow a change of `steps`."""

import jax
import optax

from trisl_jax.errors import check_choice


def schedule(
    steps: int, *, learning_rate: float, warmup: float, decay: str, final: float
) -> optax.Schedule:
    """A linear rise over the share `warmup`, then a fall to `final` times the peak."""
    rise = round(warmup * steps)
    rest = max(steps - rise, 1)
    falls = {
        "exponential": optax.exponential_decay(learning_rate, rest, max(final, 1e-6)),
        "linear": optax.linear_schedule(learning_rate, learning_rate * final, rest),
    }
    check_choice("config.optimiser.decay", decay, falls)
    start = optax.linear_schedule(learning_rate / (rise + 1), learning_rate, rise)
    return optax.join_schedules([start, falls[decay]], [rise])


def _muon(rate: optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    """Muon on every kernel, seen as an (inputs, outputs) matrix; Adam on the rest."""

    def as_matrix(p: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        inputs = tuple(range(p.ndim - 1))
        return optax.contrib.MuonDimensionNumbers(inputs, p.ndim - 1) if inputs else None

    muon = optax.contrib.muon(
        rate,
        weight_decay=weight_decay,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda params: jax.tree.map(as_matrix, params),
    )
    return optax.chain(optax.clip_by_global_norm(1.0), muon)


def build_optimiser(
    steps: int,
    *,
    name: str,
    learning_rate: float,
    weight_decay: float,
    warmup: float,
    decay: str,
    final: float,
    cycles: int = 1,
) -> optax.GradientTransformation:
    """The optimiser that a config's `optimiser` describes. The schedule runs `cycles` times."""
    each = -(-steps // cycles)
    once = schedule(each, learning_rate=learning_rate, warmup=warmup, decay=decay, final=final)
    rate = once if cycles == 1 else lambda step: once(step % each)
    check_choice("config.optimiser.name", name, ("adamw", "muon"))
    if name == "adamw":
        return optax.adamw(rate, weight_decay=weight_decay)
    return _muon(rate, weight_decay)
