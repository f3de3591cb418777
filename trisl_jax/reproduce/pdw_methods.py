"""The pulse-train methods. Each is a few changes to the `paper` config, on the shared trainer."""

import functools
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from trisl_jax.reproduce import plain
from trisl_jax.reproduce.design import Method

TERMS = "trisl_jax.training.terms"
_WEAK = {"fn": "trisl_jax.pdw.views:scale_and_jitter", "scale": 1.1}
_STRONG = {**_WEAK, "jitter": 0.8}


def _keep(table: ConfigDict, *names: str) -> None:
    for name in set(table) - set(names):
        del table[name]


def setting(**values: Any) -> Callable[[ConfigDict], None]:
    """A change that only sets values; a dict sets those of a table."""
    return lambda config: config.update(values)


def supervised(config: ConfigDict, *, encoder: str) -> None:
    """Cross-entropy on the labelled trains, and nothing else."""
    config.network.encoder = encoder
    _keep(config.views, "labelled")
    _keep(config.losses, "cross_entropy")


def augmented(config: ConfigDict, *, encoder: str) -> None:
    """Supervised, on each labelled train and on its weak and strong views."""
    supervised(config, encoder=encoder)
    config.views.weak = {**_WEAK, "stream": "labelled"}
    config.views.strong = {**_STRONG, "stream": "labelled"}
    config.losses.cross_entropy = {"fn": f"{TERMS}:cross_entropy", "on": tuple(config.views)}


def babn(config: ConfigDict) -> None:
    augmented(config, encoder="babn")
    on = tuple(config.views)
    config.losses.kl = {"fn": f"{TERMS}:annealed_kl", "weight": 0.1, "on": on, "rise": 0.5}


def _contrastive(config: ConfigDict, term: dict[str, Any], momentum: float = 0.0) -> None:
    """A term on two unlabelled views, with the total weight of TriSCL's two, end to end."""
    supervised(config, encoder="resnet_128")
    config.network.update(projection=128, momentum=momentum)
    config.views.weak, config.views.strong = _WEAK, _STRONG
    config.losses.contrast = {"weight": 0.6, **term}


def simclr(config: ConfigDict) -> None:
    pair = {"between": ("weak", "strong"), "temperature": config.temperature}
    _contrastive(config, {"fn": f"{TERMS}:nt_xent", **pair})


def _momentum(config: ConfigDict) -> float:
    """The average spans about a twentieth of the run, at any scale."""
    return max(1 - 20 / config.steps, 0.5)


def byol(config: ConfigDict) -> None:
    _contrastive(config, {"fn": f"{TERMS}:byol", "between": ("weak", "strong")}, _momentum(config))


def moco(config: ConfigDict) -> None:
    queue = {"size": 10 * config.batch.unlabelled, "temperature": config.temperature}
    term = {"fn": f"{TERMS}:moco", "query": "strong", "key": "weak", **queue}
    _contrastive(config, term, _momentum(config))
    config.network.predictor = False


def scale_and_jitter(config: ConfigDict) -> None:
    """TriSCL's three branches, with scaling, jitter and both in place of the masks."""
    for name, view in {
        "tail": _WEAK,
        "timestamp": {**_STRONG, "scale": 0.0},
        "strong": _STRONG,
    }.items():
        del config.views[name]
        config.views[name] = view


def two_branches(config: ConfigDict, *, without: str) -> None:
    del config.views[without], config.losses[without]


def two_stages(config: ConfigDict) -> None:
    """A whole run on the unlabelled losses, then a whole run on the labelled ones."""
    config.steps, config.optimiser.cycles = 2 * config.steps, 2
    for name, term in config.losses.items():
        span = (0.0, 0.5) if name in ("tail", "timestamp") else (0.5, 1.0)
        config.losses[name] = {**term, "fn": f"{TERMS}:during", "term": term.fn, "span": span}


def as_printed(config: ConfigDict) -> None:
    config.losses.tail.fn = config.losses.timestamp.fn = f"{TERMS}:printed_nt_xent"
    config.losses.supcon.fn = f"{TERMS}:printed_supcon"


def labels_alone(config: ConfigDict) -> None:
    """The network and the physical views of `default`, with no unlabelled train."""
    config.data.unlabelled = 0
    _keep(config.views, "labelled", "missing", "false", "strong")
    _keep(config.losses, "cross_entropy", "sieve")
    config.losses.cross_entropy = {"fn": f"{TERMS}:cross_entropy", "on": tuple(config.views)}


def _paper(name: str, change: Callable[..., None], **options: Any) -> Method:
    return Method(name, "paper", functools.partial(change, **options))


TRISCL = Method("TriSCL")
COMPARED = (
    _paper("AlexNet", supervised, encoder="alexnet"),
    _paper("ResNet", supervised, encoder="resnet"),
    _paper("ConvNet", supervised, encoder="convnet"),
    _paper("VGG", supervised, encoder="vgg"),
    _paper("SimCLR", simclr),
    _paper("BYOL", byol),
    _paper("MoCo", moco),
    _paper("RSCN", augmented, encoder="rscn"),
    _paper("BABN", babn),
    TRISCL,
)
OURS = Method("Ours: default", "default")
LABELS_ALONE = Method("Supervised, our views", "default", labels_alone)
FOREST = Method("Statistics + forest", run=plain.statistics_and_forest)

TEMPERATURES = tuple(
    Method(f"τ = {value}", change=setting(temperature=value))
    for value in (0.1, 0.2, 0.4, 0.5, 0.6, 0.8, 1.0)
)
VIEWS = (_paper("scale + jitter", scale_and_jitter), Method("tail mask + timestamp mask"))
MODULES = (
    Method("Without shrinkage", change=setting(network={"shrinkage": False})),
    Method("Without attention", change=setting(network={"attention": False})),
    Method("Without both", change=setting(network={"shrinkage": False, "attention": False})),
    TRISCL,
)
BRANCHES = (
    _paper("TriSCL-LU1", two_branches, without="timestamp"),
    _paper("TriSCL-LU2", two_branches, without="tail"),
    TRISCL,
)
STAGES = (_paper("TriSCL-TS", two_stages), TRISCL)
EQUATIONS = (_paper("Equations 17 to 19 as printed", as_printed), TRISCL)
