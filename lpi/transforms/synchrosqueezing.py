"""The short-time Fourier transform and its multi-synchrosqueezing: equations 2 to 4 of the paper.

Both return complex arrays shaped (..., frequency, time). Column t is centred on sample t·hop,
the signal is zero beyond its ends, and phase is taken at the window's centre. Real input gives
`n_fft // 2 + 1` rows from 0 Hz; complex input gives `n_fft` rows rising from −fs/2, whose sum
is the sample itself.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Inexact, Int

from trisl_jax._host.batching import spread
from trisl_jax._host.cpu.memory import CACHE_ELEMENTS, aligned_empty
from trisl_jax._host.devices import ACCELERATOR_ELEMENTS, IN_BOUNDS, for_each, on_cpu, sum_into

Signals = Inexact[ArrayLike, "... samples"]
Plane = Complex[Array, "... frequency time"]
Length = int | Int[Array, ""]
Band = tuple[float, float]
"""The lowest and the highest frequency, in cycles per sample."""

_DEVIATIONS = 8
"""The window's length, in standard deviations of its Gaussian."""
_FAINT = 1e-5
"""A coefficient this far below its column's peak has no reliable frequency, and stays put."""


class _Grid(NamedTuple):
    n_fft: int
    hop: int
    squeezes: int
    first: int
    stop: int
    """Only the rows from `first` to before `stop` are kept."""

    @property
    def most_columns(self) -> int:
        """In one tile."""
        elements = CACHE_ELEMENTS if on_cpu() else ACCELERATOR_ELEMENTS
        return max(elements // max(self.n_fft, self.hop), 1)

    def samples(self, columns: int) -> int:
        return (columns - 1) * self.hop + self.n_fft


def window(window_length: int) -> Float[np.ndarray, " window_length"]:
    """The Gaussian window, with its peak of 1 on sample `window_length // 2`.

    Args:
        window_length: In samples. It spans eight standard deviations.

    Returns:
        The window that `stft` and `msst` use.

    >>> window(8)[3:6].round(2).tolist()
    [0.61, 1.0, 0.61]
    """
    offsets = np.arange(window_length) - window_length // 2
    return np.exp(-0.5 * (offsets * _DEVIATIONS / window_length) ** 2)


def _tapers(window_length: Length, n_fft: int) -> Float[Array, "2 n_fft"]:
    """`window` and its derivative, divided by `n_fft`, with the centre first."""
    offsets = np.fft.ifftshift(np.arange(n_fft) - n_fft // 2)
    inside = (offsets >= -(window_length // 2)) & (offsets < window_length - window_length // 2)
    curvature = (_DEVIATIONS / window_length) ** 2
    taper = jnp.exp(-0.5 * curvature * offsets**2) * inside / n_fft
    taper = jnp.where((window_length >= 1) & (window_length <= n_fft), taper, jnp.nan)
    return jnp.stack([taper, -curvature * offsets * taper])


def _fft_size(window_length: Length, n_fft: int | None, hop: int) -> int:
    if isinstance(window_length, jax.core.Tracer):
        if n_fft is None:
            raise ValueError("window_length is traced. Give n_fft, at least the longest window.")
        window_length = n_fft
    n_fft = max(256, int(window_length)) if n_fft is None else n_fft
    if not 1 <= window_length <= n_fft or hop < 1:
        raise ValueError(
            f"Need 1 <= window_length <= n_fft and hop > 0, not {window_length=}, {n_fft=}, {hop=}."
        )
    return n_fft


def _rows(n_fft: int, is_complex: bool, band: Band | None) -> tuple[int, int, np.ndarray]:
    """The first row within the band, the row after its last, and their cycles per sample."""
    cycles = np.fft.fftshift(np.fft.fftfreq(n_fft)) if is_complex else np.fft.rfftfreq(n_fft)
    low, high = band or (-0.5, 0.5)
    (inside,) = np.nonzero((cycles >= low) & (cycles <= high))
    if not len(inside):
        raise ValueError(f"No row lies in {band=}. Give it in cycles per sample, low then high.")
    return int(inside[0]), int(inside[-1]) + 1, cycles[inside]


def axes(
    x: Signals,
    sample_rate_hz: float,
    *,
    window_length: int = 1,
    n_fft: int | None = None,
    hop: int = 1,
    band: Band | None = None,
) -> tuple[Float[np.ndarray, " frequency"], Float[np.ndarray, " time"]]:
    """The frequency of each row of `stft` or `msst`, and the time of each column.

    Args:
        x: The signals. Only their length, and whether they are complex, matter.
        sample_rate_hz: Their rate.
        window_length, n_fft, hop, band: As given to the transform.

    Returns:
        The frequencies in Hz, and the times in seconds.

    >>> frequency_hz, time_s = axes(np.ones(3), 8.0, n_fft=4)
    >>> frequency_hz.tolist(), time_s.tolist()
    ([0.0, 2.0, 4.0], [0.0, 0.125, 0.25])
    """
    n_fft = _fft_size(window_length, n_fft, hop)
    cycles = _rows(n_fft, np.iscomplexobj(x), band)[2]
    return cycles * sample_rate_hz, np.arange(0, np.shape(x)[-1], hop) / sample_rate_hz


def _spectra(x: Array, tapers: Array, grid: _Grid) -> list[Complex[Array, "time frequency"]]:
    """Equation 2 under each taper, for every whole frame of `x`. Rows are in the FFT's order."""
    n_fft = grid.n_fft
    starts = np.arange(0, len(x) - n_fft + 1, grid.hop)
    # The later half of a frame goes first, which puts the origin of phase at its centre.
    if n_fft % 2:
        frames = x[jnp.asarray(starts)[:, None] + np.fft.ifftshift(np.arange(n_fft))[None]]
    else:
        halves = (starts[:, None] + [n_fft // 2, 0]).ravel()
        frames = jax.vmap(lambda t: jax.lax.dynamic_slice_in_dim(x, t, n_fft // 2))(halves)
    frames = frames.reshape(-1, n_fft)
    fft = jnp.fft.fft if jnp.iscomplexobj(x) else jnp.fft.rfft
    return [fft(frames * taper[None].astype(x.real.dtype)) for taper in tapers]


def _frequency_map(
    plain: Array, sloped: Array, n_fft: int, *, wraps: bool
) -> Int[Array, "time frequency"]:
    """The row of each coefficient's instantaneous frequency."""
    rows = plain.shape[-1]
    power = plain.real**2 + plain.imag**2
    reliable = power > _FAINT**2 * power.max(axis=-1, keepdims=True)
    shift = (plain.imag * sloped.real - plain.real * sloped.imag) / power
    shift = jnp.where(reliable, jnp.round(shift * (n_fft / (2 * np.pi))), 0)
    target = jnp.arange(rows, dtype=shift.dtype)[None] + shift
    target = target - rows * jnp.floor((target + 0.5) / rows) if wraps else target
    return jnp.clip(target, 0, rows - 1).astype(int)


@functools.partial(jax.jit, static_argnames="grid")
def _tile(x: Array, window_length: Length, grid: _Grid) -> Plane:
    """The columns whose frames lie wholly within `x`."""
    tapers, is_complex = _tapers(window_length, grid.n_fft), jnp.iscomplexobj(x)
    if grid.squeezes:
        # At unit scale the squared magnitudes neither overflow nor vanish. A power of two is exact.
        peak = jax.lax.stop_gradient(jnp.abs(x).max())
        unit = jnp.ldexp(jnp.ones_like(peak), jnp.clip(jnp.frexp(peak)[1], -120, 120))
        plain, sloped = _spectra(x * (1 / unit), tapers, grid)
        step = _frequency_map(plain, sloped, grid.n_fft, wraps=is_complex)
        # Squeezing N times moves each coefficient along the map N times, so one sum serves.
        starts = step.shape[1] * jnp.arange(len(step))[:, None]
        flat = (step + starts).ravel()
        target = jax.lax.fori_loop(
            1, grid.squeezes, lambda _, at: flat.at[at].get(**IN_BOUNDS), flat
        )
        plane = unit * sum_into(plain, target.reshape(step.shape) - starts)
    else:
        (plane,) = _spectra(x, tapers[:1], grid)
    return (jnp.fft.fftshift(plane, axes=1) if is_complex else plane)[:, grid.first : grid.stop].T


def _traced(x: Array, window_length: Length, grid: _Grid, columns: int) -> Plane:
    """The tiles of one signal, as a loop inside the compiled program."""
    tiles = -(-columns // grid.most_columns)
    span, x = -(-columns // tiles), jnp.pad(x, (grid.n_fft // 2, grid.n_fft))
    if tiles == 1:
        return _tile(x[: grid.samples(span)], window_length, grid)

    def add(number: Array, plane: Array) -> Array:
        start = jnp.minimum(number * span, columns - span)
        part = jax.lax.dynamic_slice_in_dim(x, start * grid.hop, grid.samples(span))
        return jax.lax.dynamic_update_slice_in_dim(
            plane, _tile(part, window_length, grid), start, axis=1
        )

    empty = jnp.zeros((grid.stop - grid.first, columns), jnp.result_type(x, 1j))
    return jax.lax.fori_loop(0, tiles, add, empty)


@functools.partial(jax.jit, static_argnames=("grid", "columns"))
def _in_one_program(x: Array, window_length: Length, grid: _Grid, columns: int) -> Plane:
    one = functools.partial(_traced, window_length=window_length, grid=grid, columns=columns)
    elements = min(columns, grid.most_columns) * max(grid.n_fft, grid.hop)
    planes = for_each(one, x.reshape(-1, x.shape[-1]), elements=elements)
    return planes.reshape(*x.shape[:-1], *planes.shape[1:])


@jax.jit
def _probe() -> int:
    """Gives a tracer inside `jit`, where even the transform of a constant must be traced."""
    return 0


def _on_all_cores(x: np.ndarray, window_length: Length, grid: _Grid, columns: int) -> Plane:
    """The tiles as separate calls. They have a few sizes, whatever the signals' lengths."""
    signals = x.reshape(-1, x.shape[-1])
    span = min(grid.most_columns, max(1 << (columns - 1).bit_length(), 16))
    shape, dtype = (len(signals), grid.stop - grid.first, columns), jnp.result_type(signals, 1j)
    planes = aligned_empty(shape, dtype)
    padded = np.pad(signals, ((0, 0), (grid.n_fft // 2, grid.samples(span))))

    def fill(place: tuple[int, int]) -> None:
        row, start = place
        tile = _tile(padded[row, start * grid.hop :][: grid.samples(span)], window_length, grid)
        planes[row, :, start : start + span] = np.asarray(tile)[:, : columns - start]

    list(spread(fill, itertools.product(range(len(signals)), range(0, columns, span))))
    return jax.device_put(planes.reshape(*x.shape[:-1], *shape[1:]))


def msst(
    x: Signals,
    *,
    window_length: Length = 128,
    n_fft: int | None = None,
    hop: int = 1,
    squeezes: int = 4,
    band: Band | None = None,
) -> Plane:
    """The STFT, with each coefficient moved several times to its instantaneous frequency.

    This is equations 2 to 4 of the LPI paper. A long signal goes in tiles, so only the result takes
    memory.

    Args:
        x: Real or complex signals, with the samples on the last axis.
        window_length: Of the Gaussian `window`, in samples. It may be traced, as under `vmap`. Then
            give `n_fft`: a longer window gives NaN.
        n_fft: The FFT's length. By default it is 256, or the window's length if that is more.
        hop: The samples from one column to the next.
        squeezes: How often each coefficient moves. With 0, this is `stft`.
        band: The lowest and the highest frequency to keep, in cycles per sample.

    Returns:
        Complex (..., frequency, time). Real input gives `n_fft // 2 + 1` rows from 0 Hz, and
        complex input `n_fft` rows rising from −fs/2. Column t is centred on sample t·hop.

    >>> tone = np.exp(2j * np.pi * 0.25 * np.arange(200))
    >>> column = abs(msst(tone, window_length=64, n_fft=64))[:, 100]
    >>> int(column.argmax()), round(float(column.max()), 2)
    (48, 1.0)
    """
    n_fft, shape = _fft_size(window_length, n_fft, hop), np.shape(x)
    if squeezes < 0 or not shape or shape[-1] == 0:
        raise ValueError(f"Need samples and squeezes >= 0, not shape {shape} and {squeezes=}.")
    x = x if isinstance(x, np.ndarray) else jnp.asarray(x)
    grid = _Grid(n_fft, hop, squeezes, *_rows(n_fft, np.iscomplexobj(x), band)[:2])
    columns = -(-shape[-1] // hop)
    dtype = jax.dtypes.canonicalize_dtype(jnp.promote_types(x.dtype, jnp.float32))
    # Many small planes would spend more time on their calls than in them.
    is_worth_calls = len(shape) == 1 or 32 * columns * n_fft >= CACHE_ELEMENTS
    is_traced = any(isinstance(value, jax.core.Tracer) for value in (x, window_length, _probe()))
    if on_cpu() and is_worth_calls and not is_traced:
        return _on_all_cores(np.asarray(x, dtype), window_length, grid, columns)
    return _in_one_program(x.astype(dtype), window_length, grid, columns)


def stft(
    x: Signals,
    *,
    window_length: Length = 128,
    n_fft: int | None = None,
    hop: int = 1,
    band: Band | None = None,
) -> Plane:
    """The short-time Fourier transform under `window`, divided by `n_fft`.

    Args:
        x, window_length, n_fft, hop, band: As for `msst`.

    Returns:
        Complex (..., frequency, time), laid out as `msst`'s is.

    >>> stft(np.ones((2, 1000)), hop=10).shape
    (2, 129, 100)
    """
    return msst(x, window_length=window_length, n_fft=n_fft, hop=hop, squeezes=0, band=band)
