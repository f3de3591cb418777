"""The tables and figures of the TriSCL paper. Every figure here is the paper's own."""

import functools

from trisl_jax.reproduce import pdw_methods as methods
from trisl_jax.reproduce.design import FIXED, VARIED, Column, Scale, Table

_RATIOS = (0.1, 0.2, 0.3, 0.4, 0.5)
_SHARED = {
    "data.labelled": 64,
    "data.unlabelled": 636,
    "validation": 0.0,  # Every method trains on all the labels.
    "sweep.missing": (0.0, *_RATIOS),
    "sweep.false": (0.0, *_RATIOS),
    "sweep.together": (),
}


def _sizes(*, pulses: int, steps: int, batch: int, tests: int) -> dict[str, int]:
    return {
        **dict.fromkeys(["data.pulses", "sweep.pulses"], pulses),
        **dict.fromkeys(["batch.labelled", "batch.unlabelled"], batch),
        "steps": steps,
        "sweep.per_class": tests,
    }


SCALES = {
    "paper": Scale(_SHARED | _sizes(pulses=4000, steps=3800, batch=100, tests=300), seeds=3),
    "reduced": Scale(_SHARED | _sizes(pulses=256, steps=300, batch=16, tests=50), seeds=5),
}


def _impaired(kind: str, ratio: float) -> Column:
    condition = {"missing": 0.0, "false": 0.0, kind: ratio}
    axis = (f"{kind} pulses (%)", 100 * ratio)
    return Column(f"{kind} {ratio:.0%}", condition=condition, axis=axis)


_CLEAN = Column("clean", condition={"missing": 0.0, "false": 0.0}, axis=("", 0))
_ELEVEN = (_CLEAN, *(_impaired(kind, r) for kind in ("false", "missing") for r in _RATIOS))
_ADDED = (methods.OURS, methods.LABELS_ALONE, methods.FOREST)
_TRISCL = (100, 100, 100, 100, 100, 100, 100, 100, 83.3, 50, 50)

_table = functools.partial(Table, track="pdw", columns=_ELEVEN, sets=(FIXED, VARIED))

TABLES = (
    _table(
        "triscl-table2",
        "Accuracy under false and missing pulses",
        methods=(*methods.COMPARED, *_ADDED),
        minutes=80,
        published={
            "AlexNet": (100, 51, 50, 50, 49.7, 33.3, 50, 50, 50, 48, 35.5),
            "ResNet": (100, 100, 100, 100, 99.9, 99.5, 100, 66.7, 63, 50, 49.8),
            "ConvNet": (100, 100, 100, 100, 100, 100, 83.3, 66.4, 50, 50, 48),
            "VGG": (100, 71.4, 67.4, 50.3, 50, 50, 49.7, 33.3, 33, 30, 30),
            "SimCLR": (100, 100, 66.7, 66.7, 60.2, 47.1, 83.3, 66.7, 66.7, 33.3, 30),
            "BYOL": (100, 33.2, 16.7, 16.1, 16.1, 16.1, 16.1, 16.1, 16.1, 16, 16),
            "MoCo": (100, 100, 100, 83.4, 65.1, 17, 66.7, 66, 50, 20, 16.7),
            "RSCN": (100, 100, 99.8, 83.3, 83.3, 83.3, 83.3, 66.7, 66.7, 66.1, 31.5),
            "BABN": (100, 80, 32.2, 23.7, 21.6, 20, 50, 31.2, 30, 17.9, 17.1),
            "TriSCL": _TRISCL,
        },
    ),
    _table(
        "triscl-table3",
        "Size, and accuracy with 30% of pulses missing",
        methods=(*methods.COMPARED, methods.OURS),
        columns=(
            Column("parameters", measure="parameters"),
            Column("multiply-adds (millions)", measure="multiply-adds"),
            _impaired("missing", 0.3)._replace(axis=None),
        ),
        minutes=60,
        published={
            "AlexNet": (18_710, 4.42, 50),
            "ResNet": (10_390, 42.43, 67),
            "ConvNet": (3_590, 10.75, 50),
            "VGG": (12_542, 14.11, 30),
            "SimCLR": (60_118, 39.28, 67),
            "BYOL": (52_374, 42.44, 17),
            "MoCo": (35_606, 85.43, 50),
            "RSCN": (19_254, 42.44, 67),
            "BABN": (12_396, 39.21, 30),
            "TriSCL": (58_189, 52.62, 83),
        },
        claim="Multiply-adds are those of the layers, in inference on 4,000 pulses. "
        "Parameters include heads that only training uses.",
    ),
    _table(
        "triscl-table4",
        "The temperature",
        methods=methods.TEMPERATURES,
        minutes=45,
        published={
            "τ = 0.1": (100, 100, 100, 100, 99.9, 83.3, 100, 96.2, 33.3, 33.3, 33.3),
            "τ = 0.2": (100, 100, 100, 100, 98.1, 88.3, 100, 100, 33.3, 33.3, 33.3),
            "τ = 0.4": (100, 100, 100, 100, 100, 99.7, 100, 100, 70.3, 50, 50),
            "τ = 0.5": (100, 100, 100, 100, 100, 100, 100, 100, 78.3, 50, 50),
            "τ = 0.6": _TRISCL,
            "τ = 0.8": (100, 100, 100, 100, 100, 100, 100, 99.8, 83.3, 50, 50),
            "τ = 1.0": (100, 100, 100, 100, 100, 100, 100, 97.9, 83.3, 50, 50),
        },
    ),
    _table(
        "triscl-table5",
        "The views",
        methods=methods.VIEWS,
        minutes=15,
        published={
            "scale + jitter": (100, 100, 83.3, 83.3, 83.3, 83.3, 83.3, 66.7, 66.7, 50, 50),
            "tail mask + timestamp mask": _TRISCL,
        },
    ),
    _table(
        "triscl-table6",
        "Two branches or three",
        methods=methods.BRANCHES,
        minutes=20,
        published={
            "TriSCL-LU1": (100, 100, 100, 100, 100, 89.4, 100, 97.4, 50, 46.1, 33.3),
            "TriSCL-LU2": (100, 100, 100, 100, 100, 89.5, 100, 97.3, 50, 46.2, 33.3),
            "TriSCL": _TRISCL,
        },
    ),
    _table(
        "triscl-table7",
        "Two stages or end to end",
        methods=methods.STAGES,
        minutes=15,
        published={"TriSCL-TS": (*[16.7] * 8, 11.4, 11.4, 11.4), "TriSCL": _TRISCL},
        claim="Each of the two stages has all the steps.",
    ),
    _table(
        "triscl-figure7",
        "Confusion on the training set, on clean trains, and at 10% distortion",
        methods=(methods.TRISCL, methods.OURS),
        columns=(
            Column("training set", measure="training"),
            *(c._replace(axis=None) for c in (_CLEAN, _ELEVEN[6], _ELEVEN[1])),
        ),
        minutes=30,
        published={"TriSCL": (None, 100, 100, 100)},
        claim="The paper's matrices are all nearly diagonal.",
        confusions=True,
    ),
    _table(
        "triscl-figure8",
        "Confusion with 30% of pulses missing",
        methods=(methods.TRISCL, methods.OURS),
        columns=(_impaired("missing", 0.3)._replace(axis=None),),
        minutes=30,
        published={"TriSCL": (83.3,)},
        claim="In the paper, only MODE5 and MODE6 are confused.",
        confusions=True,
    ),
    _table(
        "triscl-figure9",
        "Without shrinkage, attention or both",
        methods=methods.MODULES,
        minutes=25,
        published={"TriSCL": _TRISCL},
        claim="In the paper, each module helps, and the model with neither is the worst.",
    ),
    _table(
        "triscl-figure10",
        "The number of labels: mean accuracy over the eleven conditions of Table 2",
        methods=(methods.TRISCL, methods.OURS, methods.FOREST),
        columns=tuple(
            Column(f"{n} a mode", {"data.labelled": n}, axis=("labels a mode", n))
            for n in (2, 16, 64)
        ),
        minutes=90,
        claim="In the paper, accuracy rises with the labels, and is fair with very few.",
    ),
    _table(
        "triscl-equations",
        "Equations 17 to 19 as printed, beside NT-Xent and SupCon",
        methods=methods.EQUATIONS,
        minutes=15,
        published={"TriSCL": _TRISCL},
        claim="The paper does not say which form gave its figures.",
    ),
)
