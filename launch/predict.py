"""`predict`, for either track. Whatever stops it, the finished results are kept."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from trisl_jax._host.files import refuse_existing
from trisl_jax._host.progress import Meter
from trisl_jax._host.streams import Reached
from trisl_jax.errors import UserError, printable
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.track.predicting import Findings

from . import listings, output, runtime, tracks
from .arguments import Call

INTERRUPTED = 130

_ENDINGS = {
    "annotations": (".sigmf-meta",),
    "pdw_table": (".csv",),
    "plot": (".png", ".pdf", ".svg"),
    "report": (".html",),
}
"""In the order of writing, with the quickest first."""
_KEPT_EXAMPLES = {"plot": 9, "report": 256}
"""As many as each draws."""


def say(text: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(printable(f"trisl: {text}"), file=sys.stderr)


def _outputs(call: Call) -> dict[str, str]:
    """The files to write, by flag, or an error before any work is done."""
    paths = {flag: path for flag in _ENDINGS if (path := getattr(call.flags, flag, None))}
    for flag, path in paths.items():
        refuse_existing(path)
        if not path.lower().endswith(_ENDINGS[flag]):
            raise UserError(f"--{flag}={path} must end in {' or '.join(_ENDINGS[flag])}.")
        if flag not in ("plot", "report") and len(call.files) > 1:
            raise UserError(f"--{flag} describes one recording. Give one file at a time.")
    return paths


class _Run:
    """Reads the files in turn. `found` always agrees with what the listing was given."""

    def __init__(
        self, call: Call, model: Recogniser, listing: listings.Listing, outputs: Iterable[str]
    ) -> None:
        self.call, self.model, self.track = call, model, tracks.track(call.track)
        self.reading = tracks.reading_options(call)
        self.options = tracks.predict_options(call, model)
        self.listing, self.found = listing, Findings[Any]()
        self._kept = [_KEPT_EXAMPLES.get(flag, 0) for flag in outputs]
        self._counts: dict[str, int] = {}

    def read(self, file: str) -> bool:
        """Whether the file was read to its end."""
        meter, reached = Meter(Path(file).name), Reached(0)
        self._counts[file] = 0
        try:
            steps = self.track.answer(file, self.model, self.reading, **self.options)
            # A table of pulse trains is answered whole or not at all.
            for step in list(steps) if self.call.track == "pdw" else steps:
                with runtime.uninterrupted():
                    meter.clear()
                    if isinstance(step, Reached):
                        reached = step
                    else:
                        reached = self._take(file, *step, reached)
                    if reached.share:
                        self.found.files[file] = reached
                    sys.stdout.flush()
                meter.show(reached.share, f"{self._counts[file]:,} found")
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            meter.clear()
            say(("" if Path(file).name in str(error) else f"{file}: ") + str(error))
            return False
        finally:
            meter.clear()
        self.found.files[file] = None
        if not self._counts[file]:
            say(f"no pulse was found in {file}.")
        return True

    def _take(
        self, file: str, examples: Sequence[Any], bare: list[Any], reached: Reached
    ) -> Reached:
        found, records = self.found, [{"file": file, **record} for record in bare]
        if reached.time_s is not None:
            reached = reached._replace(time_s=max([reached.time_s, *(r["start_s"] for r in bare)]))
        found.files[file] = reached
        found.count += len(examples)
        self._counts[file] += len(records)
        if self._kept:
            found.records += records
        if room := max(self._kept, default=0) - len(found.examples):
            found.examples += examples[:room]
            found.answers += self.track.match(examples, records)[:room]
        self.listing.extend(examples, records)
        return reached

    def shortfall(self) -> Iterator[str]:
        """How far the results reach, in each file that was not read to its end."""
        for file in self.call.files:
            if file not in self.found.files:
                yield f"none from {file}"
            elif reached := self.found.files[file]:
                until = output.quantity(reached.time_s, "s", 7)
                count = f"{self._counts[file]:,}"
                yield (
                    f"{count} from the first {until} of {file}"
                    if until
                    else (f"the first {count} of {file}")
                )


def _writers(run: _Run, note: str) -> dict[str, Callable[[str], None]]:
    api, found, model = tracks.api(run.call.track), run.found, run.model

    @functools.cache
    def figure() -> Any:
        from trisl_jax.evaluation.plots import literal  # matplotlib is slow to import.

        if (drawn := run.listing.figure(run.track, found, run.reading)) and note:
            drawn.supxlabel(literal(note), size=10)
        return drawn

    def annotations(path: str) -> None:
        api.write_annotations(
            path, *found.files, run.listing.pulses(found), partial=note, **run.reading
        )

    def plot(path: str) -> None:
        from trisl_jax.evaluation.plots import save_figure

        if figure():
            save_figure(figure(), path)

    def report(path: str) -> None:
        from trisl_jax.evaluation.report import write_report

        name = run.call.flags.model or model.config["recipe"]
        caveats = [note, "" if model.calibrated else output.UNCALIBRATED]
        source = f"From {', '.join(found.files)}, by the model {name}."
        sections = run.listing.sections(run, figure(), " ".join(filter(None, [source, *caveats])))
        write_report(path, run.call.name, sections)

    def pdw_table(path: str) -> None:
        api.write_pdw_table(path, run.listing.pulses(found))

    return {writer.__name__: writer for writer in (annotations, pdw_table, plot, report)}


def _write(run: _Run, outputs: dict[str, str], note: str) -> bool:
    """Whether all went well. One file's failure does not cost the others."""
    writers, is_good = _writers(run, note), True
    for flag, path in outputs.items():
        try:
            writers[flag](path)
        except UserError as error:
            say(str(error))
            is_good = False
        if note and Path(path).exists():
            say(f"wrote the partial results to {path}.")
    return is_good


def predict(call: Call) -> int:
    return run_files(call, functools.partial(listings.listing, call))


def run_files(call: Call, listing: Callable[[Recogniser], listings.Listing]) -> int:
    outputs = _outputs(call)
    model = tracks.track(call.track).load(call.flags.model, encoder=call.flags.encoder)
    run, cause = _Run(call, model, listing(model), outputs), ""
    try:
        status = int(sum(map(run.read, call.files)) < len(call.files))
    except KeyboardInterrupt:
        status, cause = INTERRUPTED, "interrupted. "
    except BrokenPipeError:
        runtime.abandon_output()
        status, cause = 1, "the pipe was closed. "
        if not outputs:
            return status
    try:
        if run.found.files or cause:
            with runtime.uninterrupted():
                run.listing.close()
                sys.stdout.flush()
    except BrokenPipeError:
        runtime.abandon_output()
        status = status or 1
    is_partial = cause or any(run.found.files.values())
    missing = "; ".join(run.shortfall()) if is_partial else ""
    note = f"The results are partial: {missing}." if missing else ""
    if cause or note:
        say(f"{cause}{note}".strip())
    if run.found.files and not _write(run, outputs, note):
        return status or 1
    return status
