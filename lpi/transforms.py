"""The short-time Fourier transform and its multi-synchrosqueezing: equations 2 to 4 of the paper.

Both return complex arrays shaped (..., frequency, time). Column t is centred on sample t·hop,
the signal is zero beyond its ends, and phase is taken at the window's centre. Real input gives
`n_fft // 2 + 1` rows from 0 Hz; complex input gives `n_fft` rows rising from −fs/2, whose sum
is the sample itself.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Inexact, Int

from trisl_jax._host.batching import for_each, on_cpu, spread, stored

Signals = Inexact[ArrayLike, "... samples"]
Plane = Complex[Array, "... frequency time"]
Length = int | Int[Array, ""]
Band = tuple[float, float]
"""The lowest and the highest frequency, in cycles per sample."""

_DEVIATIONS = 8
"""The window's length, in standard deviations of its Gaussian."""
_FAINT = 1e-5
"""A coefficient this far below its column's peak has no reliable frequency, and stays put."""
_CPU_TILE, _ACCELERATOR_TILE = 5 * 2**16, 2**26
"""The samples in all the frames of one tile. On a CPU, they stay in the cache."""
_INSIDE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class _Grid(NamedTuple):
    n_fft: int
    hop: int
    squeezes: int
    first: int
    stop: int
    """Only the rows from `first` to before `stop` are kept."""

    @property
    def most_columns(self) -> int:
        return max((_CPU_TILE if on_cpu() else _ACCELERATOR_TILE) // max(self.n_fft, self.hop), 1)

    def samples(self, columns: int) -> int:
        return (columns - 1) * self.hop + self.n_fft


def window(window_length: int) -> Float[np.ndarray, " window_length"]:
    """The Gaussian window, with its peak of 1 on sample `window_length // 2`."""
    offsets = np.arange(window_length) - window_length // 2
    return np.exp(-0.5 * (offsets * _DEVIATIONS / window_length) ** 2)


def _tapers(window_length: Length, n_fft: int) -> Float[Array, "2 n_fft"]:
    """`window` and its derivative, divided by `n_fft`, with the centre first."""
    offsets = np.fft.ifftshift(np.arange(n_fft) - n_fft // 2)
    inside = (offsets >= -(window_length // 2)) & (offsets < window_length - window_length // 2)
    curvature = (_DEVIATIONS / window_length) ** 2
    taper = jnp.exp(-0.5 * curvature * offsets**2) * inside / n_fft
    taper = jnp.where((window_length >= 1) & (window_length <= n_fft), taper, jnp.nan)
    return stored(jnp.stack([taper, -curvature * offsets * taper]))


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
    """The frequency of each row in Hz, and the time of each column in seconds.

    Give it the same options as the transform.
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
        columns, rows = step.shape
        step = (step + rows * jnp.arange(columns)[:, None]).ravel()
        # Squeezing N times moves each coefficient along the map N times, so one scatter serves.
        target = jax.lax.fori_loop(1, grid.squeezes, lambda _, at: step.at[at].get(**_INSIDE), step)
        moved = jnp.zeros(plain.size, plain.dtype).at[target].add(plain.ravel(), **_INSIDE)
        plane = unit * moved.reshape(columns, rows)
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
    planes = for_each(
        lambda signal: _traced(signal, window_length, grid, columns), x.reshape(-1, x.shape[-1])
    )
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
    # JAX takes over an array that is aligned to 64 bytes without copying it.
    memory = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    planes = memory[-memory.ctypes.data % 64 :][: len(memory) - 64].view(dtype).reshape(shape)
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
    """The STFT, with each coefficient moved `squeezes` times to its instantaneous frequency.

    `n_fft` is 256 by default, or the window's length if that is more. A long signal goes in
    tiles, so only the result takes memory, and with `band` only the rows within it.

    `window_length` may be traced, as under `vmap`. Then give `n_fft`: a longer window gives NaN.
    """
    n_fft, shape = _fft_size(window_length, n_fft, hop), np.shape(x)
    if squeezes < 0 or not shape or shape[-1] == 0:
        raise ValueError(f"Need samples and squeezes >= 0, not shape {shape} and {squeezes=}.")
    x = x if isinstance(x, np.ndarray) else jnp.asarray(x)
    grid = _Grid(n_fft, hop, squeezes, *_rows(n_fft, np.iscomplexobj(x), band)[:2])
    columns = -(-shape[-1] // hop)
    dtype = jax.dtypes.canonicalize_dtype(jnp.promote_types(x.dtype, jnp.float32))
    # Many small planes would spend more time on their calls than in them.
    is_worth_calls = len(shape) == 1 or 32 * columns * n_fft >= _CPU_TILE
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
    """The short-time Fourier transform under `window`, divided by `n_fft`."""
    return msst(x, window_length=window_length, n_fft=n_fft, hop=hop, squeezes=0, band=band)
