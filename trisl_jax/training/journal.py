"""What a run writes as it goes: checkpoints, metrics and TensorBoard events."""

import json
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

from trisl_jax._host.files import PathLike, parsing, write_text
from trisl_jax.errors import UserError
from trisl_jax.training.step import State

METRICS = "metrics.jsonl"

_METADATA_BYTES = 2**20


def read_metrics(workdir: PathLike) -> list[dict[str, float]]:
    """The lines that a run has logged in full; none if it has no log."""
    path = Path(workdir, METRICS)
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def _event_writer(folder: Path, first_step: int) -> Any:
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise UserError(
            'TensorBoard logs need an extra. In the clone, run: pip install ".[tensorboard]"'
        ) from None
    return SummaryWriter(str(folder), purge_step=first_step)


def _undisturbed(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Ctrl-C takes effect once the work is done, and not inside Orbax's event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments, **options).result()


class Journal:
    """The files of one run. Only the first host has one, so no shared disk is needed.

    Opening it drops what an interrupted run logged after its last checkpoint.
    """

    def __init__(self, workdir: Path, *, tensorboard: bool) -> None:
        import orbax.checkpoint as ocp  # Slow to import, and only training needs it.

        alone = ocp.options.MultiprocessingOptions(active_processes={0})
        (folder := workdir.resolve() / "checkpoints").mkdir(parents=True, exist_ok=True)
        self._args, self._metrics = ocp.args, workdir / METRICS
        self._manager = ocp.CheckpointManager(
            folder,
            item_handlers=ocp.StandardCheckpointHandler(multiprocessing_options=alone),
            options=ocp.CheckpointManagerOptions(
                max_to_keep=2,
                create=False,
                enable_async_checkpointing=False,
                cleanup_tmp_directories=True,
                multiprocessing_options=alone,
            ),
        )
        start = self._manager.latest_step() or 0
        self._events = _event_writer(workdir / "tensorboard", start + 1) if tensorboard else None
        kept = [json.dumps(line) + "\n" for line in read_metrics(workdir) if line["step"] <= start]
        with write_text(self._metrics, overwrite=True) as stream:
            stream.writelines(kept)

    def latest(self, blank: State) -> State:
        """The state in the last checkpoint, or `blank` if there is none."""
        if not (step := self._manager.latest_step()):
            return blank
        with parsing(
            self._manager.directory / str(step), "Delete it, to resume from the one before."
        ):
            return _undisturbed(self._manager.restore, step, args=self._args.StandardRestore(blank))

    def save(self, state: State) -> None:
        step, arguments = int(state.step), self._args.StandardSave(state)
        try:
            # When a write fails inside TensorStore, its threads print tracebacks. This fails first.
            with tempfile.TemporaryFile(dir=self._manager.directory) as trial:
                trial.write(bytes(sum(a.nbytes for a in jax.tree.leaves(state)) + _METADATA_BYTES))
            _undisturbed(self._manager.save, step, args=arguments, force=True)
        except (OSError, ValueError) as error:  # The second is TensorStore's.
            raise UserError(
                f"The checkpoint of step {step} could not be written to {self._manager.directory} "
                f"({str(error)[:150]}). Free some space: the same command then goes on from the "
                "last checkpoint."
            ) from error

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        values = {name: float(value) for name, value in metrics.items()}
        with self._metrics.open("a") as stream:
            print(json.dumps({"step": step} | values), file=stream)
        if self._events:
            for name, value in values.items():
                self._events.add_scalar(name, value, step)
            self._events.flush()

    def close(self) -> None:
        self._manager.close()
        if self._events:
            self._events.close()
