"""Pictures of how a model learnt and what it believes: losses, embeddings and calibration."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from trisl_jax.evaluation import metrics, plots
from trisl_jax.evaluation.sweep import Sweep

_LEAST_FOR_TSNE = 16


def learning_curves(lines: Sequence[Mapping[str, float]]) -> Figure:
    """The loss, its terms before weighting, and the gradient's norm, from `metrics.jsonl`."""
    figure, panels = plots.grid(3, columns=3, size=(3.4, 3), margin=(1.6, 0))
    terms = [name for name in lines[-1] if name not in ("step", "loss", "gradient_norm")]
    groups = {"total loss": ["loss"], "gradient norm": ["gradient_norm"], "terms": terms}
    for axes, (title, names) in zip(panels, groups.items(), strict=True):
        for number, name in enumerate(names):
            style = plots.style(number) if names is terms else {"color": "0.3", "marker": "."}
            values = [line[name] for line in lines]
            axes.plot([line["step"] for line in lines], values, markevery=0.15, **style)
        axes.set(xlabel="step", ylabel=title)
        axes.grid(alpha=0.3)
    plots.legend(figure, terms, title="terms, unweighted")
    return figure


def embedding_map(z: Float[np.ndarray, "n d"], names: Sequence[str]) -> Figure:
    """The examples in two dimensions, marked by name."""
    z = z - z.mean(axis=0)
    if len(np.unique(z, axis=0)) >= _LEAST_FOR_TSNE and z.shape[1] > 2:
        from sklearn.manifold import TSNE  # Slow to import.

        tsne = TSNE(perplexity=min(30, len(z) / 4), max_iter=400, random_state=0, method="exact")
        method, points = "t-SNE", tsne.fit_transform(z)
    else:
        left, lengths, _ = np.linalg.svd(z, full_matrices=False)
        method, points = "principal component", np.pad(left * lengths, ((0, 0), (0, 1)))
    figure, (axes,) = plots.grid(1, columns=1, size=(5, 4.4), margin=(1.8, 0))
    classes = sorted(set(names))
    for number, name in enumerate(classes):
        own = points[np.array(names) == name]
        marks = plots.style(number, linestyle="none")
        axes.plot(own[:, 0], own[:, 1], markersize=4, **marks)
    axes.set(xlabel=f"{method} 1 (no unit)", ylabel=f"{method} 2 (no unit)", xticks=[], yticks=[])
    plots.legend(figure, classes, linestyle="none")
    return figure


def reliability(sweep: Sweep) -> Figure:
    """Accuracy against confidence, in the bins of the calibration error."""
    confidence, right = sweep.confidences()
    place = metrics.confidence_bins(confidence)
    figure, (curve, counts) = plots.grid(2, columns=2, size=(4.2, 3.6))
    curve.plot([0, 100], [0, 100], "--", color="0.6")
    for own in (place == number for number in np.unique(place)):
        x, y = 100 * confidence[own].mean(), 100 * right[own].mean()
        low, high = 100 * np.array(metrics.wilson_interval(right[own].sum(), own.sum()))
        curve.vlines(x, low, high, color=plots.COLOURS[0], alpha=0.5)
        curve.plot(x, y, "o", color=plots.COLOURS[0])
    curve.set(xlabel="confidence (%)", ylabel="accuracy (%), with 95% interval")
    counts.hist(100 * confidence, metrics.BINS, range=(0, 100), color=plots.COLOURS[0], log=True)
    counts.set(xlabel="confidence (%)", ylabel="answers")
    return figure
