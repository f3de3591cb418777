"""`trisl demo`: each paper's recipe beside ours, at a small size."""

import sys
from collections.abc import Mapping
from pathlib import Path

import lpi
from trisl_jax import configs, pdw  # type: ignore[attr-defined]
from trisl_jax._host.files import write_npz
from trisl_jax.evaluation.plots import accuracy_curves, save_figure, save_sweep
from trisl_jax.evaluation.report import Section
from trisl_jax.evaluation.sections import MOST_EXAMPLES
from trisl_jax.evaluation.sweep import Sweep, readable
from trisl_jax.training.workdir import Claim

from . import demo_band, output, runtime, survey, tracks
from .arguments import Call
from .tables import print_table

_PDW = {
    "steps": 150,
    "data.fixed": False,
    "data.pulses": 768,
    "data.unlabelled": 100,
    "crop": 768,
    "sweep.pulses": 256,
    "sweep.per_class": 16,
    "sweep.together": ((0.7, 0.5),),
}
_SNRS_DB = (-14.0, -10.0, -6.0, -2.0, 2.0)
_LPI = {
    "data.fixed": False,
    "data.snr_db": _SNRS_DB,
    "data.labelled": 100,
    "data.unlabelled": 50,
    "sweep.snr_db": _SNRS_DB,
    "sweep.per_class": 32,
}
_FOLDERS = ("pdw", "pdw_paper", "lpi", "lpi_paper")
_PICTURES = [f"{track}_{kind}.png" for track in ("pdw", "lpi") for kind in ("signals", "accuracy")]
_PICTURES.append("survey.png")
_BAND, _BAND_SECONDS = "band.npz", 0.005


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _compare(track: str, title: str, sweeps: Mapping[str, Sweep], workdir: Path) -> list[Section]:
    """Prints the table, saves the pictures, and gives the track's part of the report."""
    rows = [
        readable(cells[0].condition)
        | {name: f"{cell.right.mean():.1%}" for name, cell in zip(sweeps, cells, strict=True)}
        for cells in zip(*(sweep.cells for sweep in sweeps.values()), strict=True)
    ]
    print_table(rows, title)
    model, reporter = tracks.api(track).load(workdir / track), tracks.track(track).reporter()
    shown = configs.override(model.config, {"data.snr_db": 5} if track == "lpi" else {})
    examples = reporter.simulate(shown.to_dict(), MOST_EXAMPLES // 2)
    own = reporter.of_model(model, examples, sweep=sweeps["default"], workdir=workdir / track)
    sections = {section.title: section for section in own}
    sections["Accuracy"] = Section("Accuracy", title, accuracy_curves(sweeps), rows)
    for name in ("Signals", "Accuracy"):
        if figure := sections[name].figure:
            save_figure(figure, workdir / f"{track}_{name.lower()}.png", overwrite=True)
    return [section._replace(title=f"{track}: {name}") for name, section in sections.items()]


def _pulse_trains(workdir: Path) -> list[Section]:
    recipes = {
        "paper": ("pdw_paper", configs.load("pdw", "paper_small", _PDW | {"crop": 256})),
        "default": ("pdw", configs.load("pdw", "default", _PDW)),
    }
    runtime.use_cores(size for _, config in recipes.values() for size in config.batch.values())
    sweeps = {}
    for name, (folder, config) in recipes.items():
        _say(f"Pulse trains: training `{name}`. Compiling takes up to a minute.")
        sweep = pdw.sweep_recipe(config, workdir / folder)
        save_sweep(sweep, workdir / folder / "sweep", overwrite=True)
        sweeps[name] = sweep.by_protocol().get("strict", sweep)
    return _compare("pdw", "Six varied work modes, 256 pulses (reduced run)", sweeps, workdir)


def _waveforms(workdir: Path) -> list[Section]:
    sweeps = {}
    for name, folder in {"paper": "lpi_paper", "default": "lpi"}.items():
        _say(f"Waveforms: training `{name}`.")
        config = configs.load("lpi", name, _LPI)
        sweeps[name] = lpi.sweep(lpi.train(config, workdir / folder))
        save_sweep(sweeps[name], workdir / folder / "sweep", overwrite=True)
    sweeps["waveforms (shipped)"] = lpi.sweep("waveforms", config)
    title = "Nine varied waveforms, one model for all SNRs (reduced run)"
    return _compare("lpi", title, sweeps, workdir)


def _band(workdir: Path) -> list[Section]:
    _say("Survey: finding the emitters in a simulated recording.")
    path = workdir / _BAND
    if not path.exists():
        iq = demo_band.band(_BAND_SECONDS)
        write_npz(path, {"iq": iq, "sample_rate": demo_band.RATE_HZ})
    rows, figure = survey.pictured(str(path))
    print_table(rows, title := "The emitters in a simulated recording")
    save_figure(figure, workdir / _PICTURES[-1], overwrite=True)
    return [Section("Survey", title, figure, rows)]


def demo(call: Call) -> None:
    workdir = Path(call.flags.workdir or "trisl-demo")
    with Claim(
        workdir / "demo.json", {"pdw": _PDW, "lpi": _LPI}, [*_FOLDERS, *_PICTURES, _BAND]
    ).held():
        sections = _pulse_trains(workdir) + _waveforms(workdir)
        sections = _band(workdir) + sections
        output.leave_report(workdir / "report.html", "trisl demo", sections)
    print(f"\nThe report and the models are in {workdir}. Try a model on a file of your own:")
    for track in ("pdw", "lpi"):
        print(f"  trisl {track} predict FILE --model={workdir / track}")
