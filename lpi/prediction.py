"""`predict`: a record for each pulse, as the command line prints it in JSON."""

from typing import Any

from lpi import recogniser
from lpi.io.readers import as_pulses as read_unlabelled
from lpi.measurements import measure
from trisl_jax._host.batching import batched
from trisl_jax._host.files import PathLike
from trisl_jax.evaluation.decisions import decision
from trisl_jax.training.saved import Model


def predict(
    data: Any,
    model: PathLike | Model = "waveforms",
    *,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
) -> list[dict[str, Any]]:
    """The class and the measurements of each pulse in a file, an array, a DataFrame or `Pulse`s.

    Args:
        model: A `train` workdir, a shipped model's name, or a loaded model.
        sample_rate_hz, datatype: As for `read_pulses`.
    """
    model, records = recogniser.load(model), []
    pulses_found = read_unlabelled(data, sample_rate_hz=sample_rate_hz, datatype=datatype)
    for pulses in batched(pulses_found, 256):
        for pulse, chances, known in zip(pulses, *recogniser.recognise(model, pulses), strict=True):
            answer = decision(model.classes, chances, known)
            answer["calibrated"] = model.fitted["calibrated"]
            records.append(answer | measure(pulse, answer["label"]) | {"channel": pulse.channel})
    return records
