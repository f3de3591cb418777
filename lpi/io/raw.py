"""Interleaved binary samples, in the datatypes that SigMF names."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lpi.recordings import Recording, check_length, choose_rate, to_samples
from trisl_jax.errors import UserError

_ALIASES = {
    "fc64": "cf64",
    **dict.fromkeys(("fc32", "cfile"), "cf32"),
    **dict.fromkeys(("sc32", "cs32"), "ci32"),
    **dict.fromkeys(("sc16", "cs16", "c16"), "ci16"),
    **dict.fromkeys(("sc8", "cs8", "c8"), "ci8"),
    "uc8": "cu8",
}
_REAL_EXTENSIONS = {".f64": "rf64", ".f32": "rf32", ".s16": "ri16"}
"""Real, as inspectrum reads them. As a --datatype they could mean either, so they are refused."""
_GQRX_NAME = re.compile(r"_(?P<tuned_hz>\d+)_(?P<rate_hz>\d+)_fc\.raw$", re.IGNORECASE)
_DATATYPE = re.compile(r"([rc])(f32|f64|[iu](?:8|16|32))(_le|_be)?")


class Bytes(NamedTuple):
    """A file, or a member of an archive."""

    read: Callable[[int, int], bytes]
    """Takes a position and a count."""
    size: int


class Layout(NamedTuple):
    """How samples lie in bytes."""

    component: np.dtype
    is_complex: bool
    channels: int = 1

    @property
    def stride(self) -> int:
        """The bytes from one sample of a channel to its next."""
        return self.component.itemsize * (1 + self.is_complex) * self.channels

    def length(self, size: int, path: Path) -> int:
        """How many samples of each channel `size` bytes hold."""
        if size < 0 or size % self.stride:
            raise UserError(
                f"{path} is cut short: its samples of {self.stride} bytes do not fill it. "
                "Copy it again, or check the datatype."
            )
        return size // self.stride

    def decode(self, data: bytes, channel: int, path: Path) -> np.ndarray:
        values = np.frombuffer(data, self.component).reshape(-1, self.channels, 1 + self.is_complex)
        return to_samples(values[:, channel], path, 1 if self.is_complex else None).reshape(-1)


def file_bytes(path: Path, first: int = 0, size: int | None = None) -> Bytes:
    """The bytes of a file, or `size` of them from `first`."""

    def read(position: int, count: int) -> bytes:
        with path.open("rb") as stream:
            stream.seek(first + position)
            return stream.read(count)

    return Bytes(read, path.stat().st_size if size is None else size)


def sigmf_datatype(name: str) -> str | None:
    """SigMF's spelling of a datatype or of a raw file's extension; None if it is neither."""
    name = name.lower().lstrip(".")
    if not (match := _DATATYPE.fullmatch(_ALIASES.get(name, name))):
        return None
    kind, component, order = match.groups()
    return kind + component + ("" if component.endswith("8") else order or "_le")


def named_datatype(path: Path) -> str | None:
    """The SigMF datatype that a raw file's name gives, if it gives one."""
    if _GQRX_NAME.search(path.name):
        return sigmf_datatype("cf32")
    return sigmf_datatype(_REAL_EXTENSIONS.get(path.suffix.lower(), path.suffix))


def layout_of(datatype: str, path: Path, channels: int = 1) -> Layout:
    from sigmf.sigmffile import dtype_info

    if not (name := sigmf_datatype(datatype)):
        raise UserError(
            f"{path} cannot be read with the datatype {datatype!r}. Use one of SigMF's, such as "
            "cf32, ci16, ci8, cu8 or rf32."
        )
    info = dtype_info(name)
    return Layout(info["component_dtype"], info["is_complex"], channels)


def raw_recording(path: Path, datatype: str, sample_rate_hz: float | None) -> Recording:
    layout, data = layout_of(datatype, path), file_bytes(path)
    length = layout.length(data.size, path)
    check_length(path, length)

    def read(start: int, stop: int) -> np.ndarray:
        samples = data.read(start * layout.stride, (stop - start) * layout.stride)
        return layout.decode(samples, 0, path)

    gqrx = _GQRX_NAME.search(path.name)
    tuned_hz, stated_hz = map(float, gqrx.groups()) if gqrx else (0.0, None)
    rate_hz = choose_rate(path, stated_hz, sample_rate_hz)
    return Recording(read, length, rate_hz, str(path), tuned_hz=tuned_hz)
