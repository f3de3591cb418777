"""Radar pulses and strangers with their true numbers, in NumPy alone.

It shares no code with the library's simulators. Times are in samples, and frequencies in cycles per
sample, so these are the numbers of a record whose sample rate is 1 Hz.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import signal

Random = np.random.Generator

NINE = ("CW", "LFM", "NLFM", "4FSK", "BPSK", "QPSK", "BPSK/LFM", "FSK/LFM", "FSK/BPSK")
POLYPHASE = ("Frank", "P1", "P2", "P3", "P4")
POLYTIME = ("T1", "T2", "T3", "T4")
NINETEEN = (*NINE, "Costas", *POLYPHASE, *POLYTIME)
EVERY = (*NINETEEN, "2FSK", "Stepped", "MPSK")

_BARKER = {3: "++-", 4: "++-+", 5: "+++-+", 7: "+++--+-", 11: "+++---+--+-", 13: "+++++--++-+-+"}


class Sent(NamedTuple):
    x: np.ndarray
    labels: tuple[str, ...]
    """The right answers."""
    numbers: dict[str, Any]
    """Under the names of the record's fields."""


def from_frequency(f: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * (np.cumsum(f) - f / 2))


def _held(values: np.ndarray, samples: int) -> np.ndarray:
    return np.asarray(values)[np.arange(samples) * len(values) // samples]


def barker(length: int) -> np.ndarray:
    return np.array([1.0 if sign == "+" else -1.0 for sign in _BARKER[length]])


def polyphase(name: str, chips: int) -> np.ndarray:
    m, k = round(chips**0.5), np.arange(chips)
    i, j = k % m + 1, k // m + 1
    phases = {
        "Frank": 2 * (i - 1) * (j - 1) / m,
        "P1": -(m - 2 * j + 1) * ((j - 1) * m + i - 1) / m,
        "P2": -(2 * i - 1 - m) * (2 * j - 1 - m) / (2 * m),
        "P3": k**2 / chips,
        "P4": k**2 / chips - k,
    }
    return np.exp(1j * np.pi * phases[name])


def polytime(name: str, samples: int, size: float, states: int) -> np.ndarray:
    u = np.arange(samples) / samples
    segment, within = np.divmod(u * size, 1)
    turns = {
        "T1": segment * within,
        "T2": (2 * segment - size + 1) * within / 2,
        "T3": size * u**2 / 2,
        "T4": size * (u**2 - u) / 2,
    }
    return np.exp(2j * np.pi * np.floor(states * turns[name]) / states)


def costas(rng: Random, order: int) -> np.ndarray:
    """A random Costas array, by a search that backs out of dead ends."""

    def extended(row: list[int], used: frozenset) -> list[int] | None:
        if len(row) == order:
            return row
        for value in rng.permutation(order):
            new = {(len(row) - k, value - other) for k, other in enumerate(row)}
            is_free = value not in row and not new & used
            if is_free and (found := extended([*row, value], used | new)):
                return found
        return None

    return np.array(extended([], frozenset()))


def _psk(rng: Random, chips: int, states: int) -> np.ndarray:
    while np.sum(np.diff(symbols := rng.integers(states, size=chips)) % 2) < 2:
        pass
    return np.exp(2j * np.pi * symbols / states)


def _code_numbers(chips: int, period: float, carrier: float) -> dict[str, Any]:
    rate = chips / period
    return {
        "center_hz": carrier,
        "bandwidth_hz": rate,
        "chip_rate_hz": rate,
        "chips": chips,
        "period_s": period,
    }


def _band_of(x: np.ndarray, near: float) -> dict[str, float]:
    """The band that holds 98% of the energy."""
    levels = abs(np.fft.fft(x * np.exp(-2j * np.pi * near * np.arange(len(x))), 8 * len(x))) ** 2
    held = np.cumsum(np.fft.fftshift(levels)) / levels.sum()
    low, high = np.searchsorted(held, [0.01, 0.99]) / len(held) - 0.5 + near
    return {"center_hz": (low + high) / 2, "bandwidth_hz": high - low}


def varied(rng: Random, name: str, *, longer: float = 1.0, narrower: float = 1.0) -> Sent:
    """A pulse in the ranges of the varied nine and the nineteen, for a record of 1,200 samples.

    It may be so many times longer, with sweeps and tones so many times narrower.
    """
    n, carrier = round(longer * rng.uniform(840, 1200)), rng.uniform(0.05, 0.2)
    band, apart, close = rng.uniform([0.1, 0.03, 0.01], [0.25, 0.075, 0.03]) / narrower
    u = (np.arange(n) + 0.5) / n
    code, f, numbers = (
        np.ones(1),
        np.full(n, carrier),
        {"center_hz": carrier, "bandwidth_hz": 1 / n},
    )
    tones = {
        "2FSK": apart * rng.permutation(np.arange(rng.choice([5, 7, 11, 13])) % 2),
        "Stepped": close * np.arange(rng.integers(6, 11)),
        "Costas": close * costas(rng, rng.integers(5, 11)) if name == "Costas" else None,
    }.get(name, apart * rng.permutation(4))
    if name in POLYPHASE:
        order = 2 * rng.integers(2, 5) if name == "P2" else rng.integers(4, 9)
        code = polyphase(name, rng.integers(16, 65) if name in ("P3", "P4") else order**2)
    elif name in ("QPSK", "MPSK"):
        code = _psk(rng, rng.integers(6, 14), 4 if name == "QPSK" else 8)
    elif "BPSK" in name:
        code = barker(rng.choice([7, 11, 13]))
    if len(code) > 1:
        numbers = _code_numbers(len(code), n, carrier)
    if name in POLYTIME:
        code = polytime(name, n, rng.integers(4, 7) if name < "T3" else rng.uniform(10, 40), 2)
        numbers = {"center_hz": carrier, "period_s": n}
    if is_hopped := "FSK" in name or name in ("Costas", "Stepped"):
        f, code = f + _held(tones, n), np.tile(code, len(tones))
        numbers = {"chip_rate_hz": len(code) / n} if name == "FSK/BPSK" else {}
    if name == "FSK/LFM":
        f, numbers = (
            f + band / 8 * (np.arange(n) * 4 / n % 1),
            {"chirp_rate_hz_per_s": band / 2 / n},
        )
    elif name.endswith("LFM"):
        f = f + band * u ** (2 if name == "NLFM" else 1)
        numbers |= {"center_hz": carrier + band / 2, "bandwidth_hz": band}
        numbers |= {} if name == "NLFM" else {"chirp_rate_hz_per_s": band / n, "period_s": n}
    x = from_frequency(f) * _held(code, n)
    if is_hopped or name == "NLFM":
        numbers |= _band_of(x, middle := (f.min() + f.max()) / 2)
        numbers |= {"center_hz": middle} if is_hopped else {}
    return Sent(x, (name,), numbers)


def log_uniform(rng: Random, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sent_code(rng: Random, code: np.ndarray, labels: tuple[str, ...], times: int = 1) -> Sent:
    """With 3 to 40 samples a chip, a whole number of them or not, on any carrier."""
    per_chip = max(log_uniform(rng, 3, 40), 40 / (len(code) * times))
    per_chip = round(per_chip) if rng.random() < 0.5 else per_chip
    n, carrier = round(per_chip * len(code) * times), rng.uniform(-0.5, 0.5) * (1 - 1.5 / per_chip)
    x = _held(np.tile(code, times), n) * from_frequency(np.full(n, carrier))
    return Sent(x, labels, _code_numbers(len(code), n / times, carrier))


def long_polyphase(rng: Random, mirrored: bool = False) -> Sent:
    name, order = str(rng.choice(POLYPHASE)), round(log_uniform(rng, 3, 20))
    chips = round(log_uniform(rng, 9, 400)) if name in ("P3", "P4") else order**2
    code, either = polyphase(name, chips), mirrored and name in ("P1", "P2")
    sent = _sent_code(
        rng,
        code.conj() if mirrored else code,
        ("P1", "P2") if either else (name,),
        rng.integers(1, 9),
    )
    return sent._replace(numbers=sent.numbers | ({} if either else {"mirrored": mirrored}))


def binary_code(rng: Random) -> Sent:
    if rng.random() < 0.5:
        code = barker(rng.choice(list(_BARKER)))
    else:
        bits = int(rng.integers(3, 11))
        code = 1 - 2.0 * np.roll(signal.max_len_seq(bits)[0], rng.integers(2**bits))
    sent = _sent_code(rng, code, ("BPSK",))
    return sent._replace(numbers=sent.numbers | {"code": (code != code[0]).astype(int).tolist()})


def many_phases(rng: Random) -> Sent:
    chips = round(log_uniform(rng, 12, 200))
    return _sent_code(rng, _psk(rng, chips, rng.choice([8, 8, 16, 360])), ("MPSK",))


def long_polytime(rng: Random) -> Sent:
    name = str(rng.choice(POLYTIME))
    size = rng.integers(4, 11) if name < "T3" else log_uniform(rng, 10, 100)
    n = round((size**2 if name < "T3" else size) * log_uniform(rng, 6, 60))
    carrier = rng.uniform(-0.3, 0.3)
    x = polytime(name, n, size, rng.integers(2, 5)) * from_frequency(np.full(n, carrier))
    return Sent(x, (name,), {"center_hz": carrier, "period_s": n})


def repeated_sweep(rng: Random) -> Sent:
    shape, periods = str(rng.choice(["up", "down", "triangle"])), log_uniform(rng, 1, 100)
    periods = round(periods) if periods < 2 or rng.random() < 0.6 else periods
    band, period = log_uniform(rng, 0.05, 0.7), log_uniform(rng, 100, 1000)
    period = max(period, 30 / band)
    centre, u = (
        rng.uniform(-0.5, 0.5) * (0.95 - band),
        np.arange(round(periods * period)) / period % 1,
    )
    law = {"up": u, "down": 1 - u, "triangle": 1 - abs(2 * u - 1)}[shape]
    rate = band / period * {"up": 1, "down": -1, "triangle": 2}[shape]
    numbers = {"center_hz": centre, "bandwidth_hz": band, "chirp_rate_hz_per_s": rate}
    x = from_frequency(centre + band * (law - 0.5))
    return Sent(x, ("LFM",), numbers | {"period_s": period, "shape": shape})


def tone_code(rng: Random) -> Sent:
    """2FSK or Stepped, with tones a hop's bandwidth or more apart, in steady phase or not."""
    name, per_hop = str(rng.choice(["2FSK", "Stepped"])), round(log_uniform(rng, 10, 200))
    if name == "2FSK":
        order = rng.permutation(np.arange(rng.integers(6, 64)) % 2)
    else:
        order = np.arange(rng.integers(6, min(33, 0.7 * per_hop + 1)))[:: rng.choice([-1, 1])]
    spacing = log_uniform(rng, 1 / per_hop, max(min(0.7 / order.max(), 0.3), 1 / per_hop))
    span = spacing * order.max()
    tones = rng.uniform(-0.5, 0.5) * (0.9 - span) + spacing * order - span / 2
    phases = rng.random(len(tones)) * (rng.random() < 0.5)
    x = from_frequency(np.repeat(tones, per_hop)) * np.repeat(np.exp(2j * np.pi * phases), per_hop)
    return Sent(x, (name,), {"center_hz": (tones.min() + tones.max()) / 2})


WIDER: dict[str, Callable[[Random], Sent]] = {
    "polyphase": long_polyphase,
    "mirrored": functools.partial(long_polyphase, mirrored=True),
    "binary": binary_code,
    "polytime": long_polytime,
    "sweeps": repeated_sweep,
    "2FSK and Stepped": tone_code,
    "MPSK": many_phases,
}


def noise(rng: Random, n: int, band: float = 1.0) -> np.ndarray:
    """Of unit power, in that share of the band about 0 Hz."""
    bins = (rng.normal(size=n) + 1j * rng.normal(size=n)) * (
        abs(np.fft.fftfreq(n)) <= max(band / 2, 1.5 / n)
    )
    return np.fft.ifft(bins) * n / np.linalg.norm(bins)


def stranger(rng: Random, kind: str) -> Sent:
    n = round(log_uniform(rng, 500, 4000))
    t, band = np.arange(n), log_uniform(rng, 0.03, 0.4)
    slow = (
        noise(rng, n, band / 5).real * 2**0.5
        if rng.random() < 0.5
        else np.sin(np.pi * band / 3 * t) * 1.4
    )
    symbols = max(round(n * band / 2), 24)
    grid = (rng.integers(4, size=symbols) - 1.5) + 1j * (rng.integers(4, size=symbols) - 1.5)
    rings = rng.choice([1, 2.6], symbols, p=[0.3, 0.7]) * np.exp(
        2j * np.pi * rng.integers(12, size=symbols) / 12
    )
    carriers = np.exp(0.5j * np.pi * rng.integers(4, size=(n // 70 + 1, 64))) * (
        abs(np.fft.fftfreq(64)) < max(band, 0.1)
    )
    blocks = np.fft.ifft(carriers)
    makers = {
        "AM": lambda: 1 + rng.uniform(0.35, 0.6) * slow,
        "FM": lambda: from_frequency(band / 3 * slow),
        "OFDM": lambda: np.hstack([blocks[:, -16:], blocks]).ravel()[:n],
        "QAM": lambda: _held(grid, n),
        "impulses": lambda: noise(rng, n) * np.isin(t, rng.integers(n, size=rng.integers(3, 20))),
        "harmonics": lambda: sum(
            from_frequency(k * band / 4 * (1 + 0.3 * t / n)) / k**0.5 for k in (1, 2, 3)
        ),
        "suppressed carrier": lambda: noise(rng, n, band).real,
        "phase noise": lambda: np.exp(1j * np.cumsum(rng.normal(size=n)) * band**0.5),
        "APSK": lambda: _held(rings, n),
        "4ASK": lambda: _held(rng.integers(1, 5, symbols), n),
        "crossing chirps": lambda: np.cos(np.pi * band * (t - n * rng.uniform(0.3, 0.7)) ** 2 / n),
        "random hops": lambda: from_frequency(
            _held(rng.uniform(-1, 1, rng.integers(10, 25)), n) * max(band, 0.15)
        ),
        "ringing": lambda: np.exp(-(t % (n / rng.integers(4, 12))) / n * 40),
        "chaotic FM": lambda: from_frequency(
            band * _held(np.cos(rng.random() * 2.0 ** np.arange(2, 42)), n)
        ),
    }
    x = makers[kind]() * from_frequency(np.full(n, rng.uniform(-0.2, 0.2)))
    return Sent(x / np.sqrt(np.mean(abs(x) ** 2)), ("unknown",), {})


TRAINED_STRANGERS = ("AM", "FM", "OFDM", "QAM", "impulses", "harmonics")
NEW_STRANGERS = (
    "suppressed carrier",
    "phase noise",
    "APSK",
    "4ASK",
    "crossing chirps",
    "random hops",
    "ringing",
    "chaotic FM",
)
"""Kinds that the network is never trained on."""


def received(
    rng: Random,
    sent: Sent,
    snr_db: float,
    *,
    samples: int | None = None,
    echoes: bool = False,
    noise_band: float = 1.0,
) -> np.ndarray:
    """The pulse somewhere in a record. `echoes` is the strong multipath."""
    n = len(sent.x)
    samples = samples or (n if rng.random() < 0.5 else round(n / rng.uniform(0.7, 1)))
    start, x = rng.integers(samples - n + 1), np.zeros(2 * samples, complex)
    x[start : start + n] = sent.x * np.exp(2j * np.pi * rng.random())
    if echoes:
        gains = noise(rng, 64)[:5] * 10 ** -rng.random(5)
        x = x + sum(g * np.roll(x, rng.integers(1, n // 10)) for g in gains)
        x *= n**0.5 / np.linalg.norm(x[:samples])
    around = from_frequency(np.full(samples, sent.numbers.get("center_hz", 0) * (noise_band < 1)))
    return x[:samples] + noise(rng, samples, noise_band) * around * 10 ** (-snr_db / 20)
