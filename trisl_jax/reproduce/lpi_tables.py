"""The methods, tables and figures of the LPI paper. Every figure here is the paper's own."""

import functools
from typing import Any

from ml_collections import ConfigDict

from trisl_jax.reproduce import plain
from trisl_jax.reproduce.design import FIXED, VARIED, Column, DataSet, Method, Scale, Table


def _sizes(*, each: int, tests: int, steps: int, batch: int) -> dict[str, int]:
    counts = {"data.labelled": each, "data.unlabelled": each, "sweep.per_class": tests}
    return counts | {"steps": steps, "batch.labelled": batch}


SCALES = {
    "paper": Scale(_sizes(each=200, tests=200, steps=1700, batch=32), seeds=3),
    "reduced": Scale(_sizes(each=40, tests=50, steps=250, batch=16), seeds=1),
}
SNRS_DB = {"paper": tuple(range(-14, 11, 2)), "reduced": (-14, -12, -10, -8, -6, 0)}


def _changed(name: str, recipe: str, *, supervised: bool = False, **values: Any) -> Method:
    def change(config: ConfigDict) -> None:
        config.update(values)
        if supervised:
            config.data.unlabelled = 0

    return Method(name, recipe, change)


_baseline = functools.partial(_changed, supervised=True)
_SHORT_WINDOW = {"window_length": 128, "n_fft": 256, "hop": 16, "rows": 128}

PROPOSED = Method("MSST + DWT + SSVM")
OURS = Method("Ours: default", "default")
COMPARED = (
    _baseline("MSST + HOG + SVM", "paper", features="msst_hog", image=_SHORT_WINDOW),
    _baseline(
        "MSST + Dual Channel + SVM", "paper", features="msst_dual", standardise=True, svm={"C": 0.1}
    ),
    _baseline("CWT + CNN", "lpi_net", features="cwt", network={"encoder": "cnn"}),
    _baseline("LPI-Net", "lpi_net"),
    _baseline("GLGCM + SVM", "paper", features="glgcm", standardise=True),
    PROPOSED,
    OURS,
    Method("Matched-filter bank", run=plain.matched_filter_bank, fixed_only=True),
)
ABLATED = (
    _changed("CWT + DWT + SSVM", "paper", features="cwt_dwt"),
    _changed("MSST + HOG + SSVM", "paper", features="msst_hog"),
    _baseline("MSST + DWT + SVM", "paper"),
    PROPOSED,
)


def _budget_for_each_snr(config: ConfigDict) -> None:
    """Section 3.4 takes the whole number of training pulses at each SNR of a mix."""
    config.data.labelled *= len(config.data.snr_db)
    config.data.unlabelled *= len(config.data.snr_db)


def _across(name: str, train: tuple[int, ...], test: tuple[int, ...]) -> Column:
    snrs = {"data.snr_db": train, "sweep.snr_db": test}
    return Column(name.replace("-", "−"), snrs, change=_budget_for_each_snr)


def _at(snr_db: int) -> Column:
    return _across(f"{snr_db} dB", (snr_db,), (snr_db,))


_MIXED = (-14, -12, -10)
_CLEAR = {**FIXED.overrides, "data.channel": False}
_CHANNEL = {"data.channel": True}


def tables(scale: str) -> tuple[Table, ...]:
    """The paper's scale has more SNRs."""
    snrs = SNRS_DB[scale]
    curve = tuple(_at(snr)._replace(axis=("SNR (dB)", snr)) for snr in snrs)
    table = functools.partial(
        Table, track="lpi", methods=(PROPOSED, OURS), columns=curve, sets=(FIXED, VARIED)
    )

    def stated(by_snr: dict[int, float]) -> tuple[float | None, ...]:
        return tuple(by_snr.get(snr) for snr in snrs)

    proposed = {PROPOSED.name: stated({-10: 93, -6: 100})}
    return (
        table(
            "lpi-figure6",
            "Accuracy over SNR",
            methods=COMPARED,
            minutes=25,
            published=proposed,
            claim="In the paper, its method is the best overall, and by far below 0 dB.",
        ),
        table(
            "lpi-table3",
            "Seconds to simulate, train and test at one SNR",
            methods=COMPARED,
            columns=tuple(_at(snr)._replace(measure="seconds") for snr in _MIXED),
            sets=(FIXED,),
            minutes=5,
            published={
                name: (seconds,) * len(_MIXED)
                for name, seconds in {
                    "MSST + HOG + SVM": 185.4,
                    "MSST + Dual Channel + SVM": 167,
                    "CWT + CNN": 2023.4,
                    "LPI-Net": 787.7,
                    "GLGCM + SVM": 111.6,
                    PROPOSED.name: 86.4,
                }.items()
            },
            claim="The paper gives one mean for the three, at full size, on its own machine. "
            "Here, a method's first run also pays for compilation.",
        ),
        table(
            "lpi-figure7",
            "Accuracy of each class",
            minutes=2,
            by_class=True,
            published={f"{PROPOSED.name}: QPSK": stated({-14: 100})},
            claim="In the paper, at −10 dB LFM and BPSK are under 50%, and NLFM, FSK and the "
            "two mixed chirps near 100%.",
        ),
        table(
            "lpi-figure8",
            "Confusion at −12 and −6 dB",
            columns=(_at(-12), _at(-6)),
            minutes=1,
            confusions=True,
            claim="In the paper, at −12 dB CW is confused with BPSK, and LFM with BPSK/LFM; "
            "at −6 dB every class is above 95%.",
        ),
        table(
            "lpi-table4",
            "Training at one SNR and testing at another",
            columns=(
                *(
                    _across(f"{train} → {test} dB", (train,), (test,))
                    for train, test in ((-14, -6), (-6, 2), (10, 4), (6, 0))
                ),
                _across("-14 to -10 dB, mixed", _MIXED, _MIXED),
            ),
            minutes=2,
            published={PROPOSED.name: (91.8, 100, 100, 100, 83.8)},
        ),
        table(
            "lpi-figure9",
            "Without MSST, the wavelet features or self-training",
            methods=ABLATED,
            minutes=2,
            published=proposed,
            claim="In the paper, the whole method is well above the first two, and above the "
            "third at −12 and −10 dB but below it at −14 dB.",
        ),
        table(
            "lpi-figure11",
            "Through the channel model, a simulation of the paper's bench test",
            sets=(
                DataSet("fixed", _CLEAR),
                DataSet("fixed, channel", {**FIXED.overrides, **_CHANNEL}, is_papers=True),
                DataSet("fixed, channel in the test alone", _CLEAR, _CHANNEL),
                DataSet("varied, channel", {**VARIED.overrides, **_CHANNEL}),
            ),
            minutes=4,
            published={PROPOSED.name: stated({-8: 80, 0: 100})},
            claim="The paper's figures are from its hardware.",
        ),
    )
