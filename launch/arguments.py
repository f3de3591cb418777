"""The commands, their flags and their help."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from absl import flags

import trisl_jax
from trisl_jax.errors import UserError

TRACKS = ("pdw", "lpi")
ON_FILES = {"predict": "predict", "survey": "survey", "deinterleave": "emitters"}
"""The commands that need a file, and the module of each."""

OVERVIEW = """\
Recognise radar signals from few labels.

  trisl demo                   train, sweep and plot both tracks, in a few minutes
  trisl survey RECORDING       list the emitters in an IQ recording
  trisl pdw deinterleave FILE  sort a table of pulses by emitter
  trisl TRACK predict FILE...  name what is in your files
  trisl TRACK train            train a model, on your data or on simulated data
  trisl TRACK sweep            score a model over pulse loss or SNR, or on a labelled file
  trisl TRACK simulate         write simulated data to a file
  trisl reproduce [TABLE...]   run the papers' tables, with a row of your own if you like

TRACK is pdw (work modes, from pulse descriptor words) or lpi (waveforms, from IQ samples).
Add --help to any command for its flags.

Example: trisl pdw predict capture.csv"""

_FLAGS = {
    "config": "A recipe's name or a Python file; `default` if left out. "
    "Change any of its values with --config.a.b=VALUE.",
    "workdir": "The folder for the results.",
    "data": "Your labelled file, or a folder with a sub-folder for each class.",
    "model": "The workdir of a `train` run, or a shipped model: {shipped}.",
    "encoder": "For a model trained with your own Flax module, that module again: FILE.py:NAME.",
    "output": "The new file to write: {outputs}.",
    "format": "table (the default), json or csv.",
    "plot": "A new .png, .pdf or .svg file for a picture of {pictured}.",
    "timeline": "Split each train wherever a kind or a value changes.",
    "modes": "A CSV table with the columns name, pri, rf and pw, which names triples of kinds.",
    "classes": "The candidates, if you know them: LFM,P4. Any other signal is unknown.",
    "columns": "Which column is which, by header or from 0: toa=Time,rf=2,emitter=ID.",
    "units": "The units, if the headers lack them: toa=us,rf=MHz,pw=us.",
    "encoding": "Of text files that are not UTF-8: cp1252, utf-16, gbk, ...",
    "sample_rate": "In Hz, for a file that does not state it.",
    "datatype": "Of a raw file whose extension does not say: cf32, ci16, ci8, cu8, ...",
    "annotations": "A new .sigmf-meta file for the results.",
    "pdw_table": "A new .csv file for the results, which `trisl pdw predict` reads.",
    "report": "A new .html file for a page of the signals and the results.",
    "noreport": "Leave out the HTML page, which takes a few seconds.",
    "list": "Name each table, its methods and its cost, and run nothing.",
    "scale": "reduced (the default), for two cores, or paper.",
    "seeds": "How many seeds to average; by default, the scale's own number.",
    "methods": "Only these rows, named as in --list, with ; between them.",
    "sets": "Only these sets of data, such as fixed or varied, with ; between them.",
    "distributed": "Join the other hosts of a Slurm job or a TPU pod, which JAX detects.",
    "coordinator_address": "Or join them by hand: the first host's ADDRESS:PORT.",
    "num_processes": "With that, the number of hosts.",
    "process_id": "And this one's place among them, from 0.",
}
_OWN_ROW = (
    "A config file of your own, as one more row; may be repeated. "
    "--config.a.b=VALUE changes every row."
)
_HOSTS = ("distributed", "coordinator_address", "num_processes", "process_id")
_WORDS = {
    "pdw": {
        "shipped": "modulations (the default) or modes",
        "outputs": ".npz or .csv for trains; .csv or .parquet for a scene or a sorted table",
        "file": "capture.csv",
        "pictured": "the first few results",
        "setting": "missing=0,0.3,0.6",
    },
    "lpi": {
        "shipped": "waveforms (the default)",
        "outputs": ".npz or .sigmf-meta",
        "file": "capture.sigmf-meta",
        "pictured": "a recording with every answer, and of the first few pulses",
        "setting": "snr_db=-10,0",
    },
}
_READING = {"pdw": ("columns", "units", "encoding"), "lpi": ("sample_rate", "datatype", "encoding")}
_PREDICTING = {"pdw": ("timeline", "modes"), "lpi": ("classes", "annotations", "pdw_table")}


class Command(NamedTuple):
    summary: str
    example: str
    flags: tuple[str, ...]
    required: tuple[str, ...] = ()


class Call(NamedTuple):
    """A parsed command line."""

    module: str
    verb: str
    track: str
    flags: Any
    overrides: dict[str, str]
    files: list[str]
    name: str
    """As typed, without the flags."""


_PREDICT = ("model", "encoder", "format", "plot", "report")
_WITHOUT_TRACK = {
    "survey": Command(
        "Lists the emitters in each RECORDING, with their waveforms and their pulse trains.",
        "capture.sigmf-meta --report=capture.html",
        (*_PREDICT, *_PREDICTING["lpi"], *_PREDICTING["pdw"], *_READING["lpi"]),
    ),
    "demo": Command("Trains, sweeps and plots both tracks.", "--workdir=trisl-demo", ("workdir",)),
    "reproduce": Command(
        "Writes each TABLE, or all, beside the paper's. The default workdir is trisl-reproduce.",
        "triscl-table2 --config=mine.py --methods=TriSCL --workdir=tables",
        ("list", "workdir", "scale", "config", "seeds", "methods", "sets"),
    ),
}


def _commands(track: str) -> dict[str, Command]:
    reading = _READING[track]
    deinterleave = Command(
        "Writes the table in FILE again, with an emitter column.",
        "{file} --output=sorted.csv",
        ("output", *reading),
        required=("output",),
    )
    return {
        **({"deinterleave": deinterleave} if track == "pdw" else {}),
        "simulate": Command(
            "Writes simulated data.",
            "--output=batch.npz --config.simulate.labelled=50",
            ("output", "config"),
            required=("output",),
        ),
        "train": Command(
            "Trains a model. The same command resumes an interrupted run.",
            "--data=recordings/ --workdir=runs/mine",
            ("workdir", "config", "data", *reading, "noreport", *_HOSTS),
            required=("workdir",),
        ),
        "sweep": Command(
            "Scores a --model, or trains a --config and scores that.",
            "--model=runs/mine --config.sweep.{setting} --workdir=runs/mine",
            ("model", "encoder", "config", "workdir", "data", *reading, "noreport", *_HOSTS),
        ),
        "predict": Command(
            "Names and measures what is in each FILE.",
            "{file} --plot=capture.png",
            (*_PREDICT, *_PREDICTING[track], *reading),
        ),
    }


def _help(name: str, command: Command, words: dict[str, str]) -> str:
    lines, width = [f"{name}: {command.summary}", ""], max(map(len, command.flags)) + 2
    for flag in command.flags:
        text = _OWN_ROW if flag == "config" and "list" in command.flags else _FLAGS[flag]
        text = text.format(**words) + " Required." * (flag in command.required)
        lines += textwrap.wrap(
            text, 96, initial_indent=f"  --{flag:<{width}}", subsequent_indent=" " * (width + 4)
        )
    return "\n".join([*lines, "", f"Example: {name} {command.example.format(**words)}"])


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes out --config.a.b=VALUE. The = is required: without it, a value is easily misread."""
    rest, overrides = [], {}
    for argument in argv:
        if not argument.startswith("--config."):
            rest.append(argument)
            continue
        key, equals, value = argument.removeprefix("--config.").partition("=")
        if not equals:
            raise UserError(f"{argument} has no value. Write it as {argument}=VALUE.")
        overrides[key] = value
    return rest, overrides


def _parse_flags(command: Command, argv: Sequence[str]) -> tuple[flags.FlagValues, list[str]]:
    values = flags.FlagValues()
    for name in command.flags:
        common: dict[str, Any] = {"flag_values": values}
        if name == "format":
            flags.DEFINE_enum(name, "table", ["table", "json", "csv"], _FLAGS[name], **common)
        elif name in ("timeline", "list", "distributed", "noreport"):
            flags.DEFINE_bool(name, False, _FLAGS[name], **common)
        elif name in ("seeds", "num_processes", "process_id"):
            flags.DEFINE_integer(name, None, _FLAGS[name], **common)
        elif name == "config" and "list" in command.flags:
            flags.DEFINE_multi_string(name, [], _OWN_ROW, **common)
        elif name == "sample_rate":
            flags.DEFINE_float(name, None, _FLAGS[name], **common)
        else:
            flags.DEFINE_string(name, None, _FLAGS[name], **common)
    files = values(["trisl", *argv])[1:]
    for name in command.flags:
        if values[name].value == "" or (name in command.required and not values[name].value):
            raise flags.Error(f"Give --{name} a value")
    return values, files


def parse(argv: Sequence[str]) -> Call | str:
    """The call to make, or the text to print."""
    wants_help = bool({"--help", "-h"} & set(argv))
    track, verb = [*argv, "", ""][:2]
    if track == "--version":
        return f"trisl-jax {trisl_jax.__version__}"
    if track in _WITHOUT_TRACK:
        module, verb, track, command, rest = track, track, "", _WITHOUT_TRACK[track], argv[1:]
    elif track in TRACKS and verb in _commands(track):
        module = ON_FILES.get(verb, "commands")
        command, rest = _commands(track)[verb], argv[2:]
    elif wants_help or not argv:
        return OVERVIEW
    else:
        raise UserError(f"There is no command `trisl {' '.join(argv[:2])}`.\n\n{OVERVIEW}")
    name = " ".join(word for word in ("trisl", track, verb) if word)
    track = "lpi" if verb == "survey" else track
    if wants_help:
        return _help(name, command, _WORDS.get(track, _WORDS["pdw"]))

    rest, overrides = _split_overrides(rest) if "config" in command.flags else (list(rest), {})
    try:
        values, files = _parse_flags(command, rest)
        if verb in ON_FILES and not files:
            raise flags.Error("Give a file to read")
        if verb not in (*ON_FILES, "reproduce") and files:
            raise flags.Error(f"Unexpected argument {files[0]!r}")
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. See `{name} --help`.") from None
    return Call(module, verb, track, values, overrides, files, name)
