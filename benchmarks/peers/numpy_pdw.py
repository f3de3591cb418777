"""The paper's five kinds of modulation, with missing and false pulses, in NumPy."""

import numpy as np

RANGES = np.array([(20, 50), (4000, 5500), (1, 8)], float)


def _values(rng: np.random.Generator, kind: str, low: float, high: float, count: int) -> np.ndarray:
    width, pulse = high - low, np.arange(count)
    if kind == "constant":
        return np.full(count, rng.uniform(low, high))
    if kind in ("stagger", "dwell_switch"):
        used, dwell = rng.integers(3, 9), rng.integers(8, 65) if kind == "dwell_switch" else 1
        slack = np.sort(rng.uniform(0, width * (1 - (used - 1) / 32), used))
        levels = rng.permutation(low + slack + np.arange(used) * width / 32)
        return levels[(pulse + rng.integers(used * dwell)) // dwell % used]
    amplitude = width * rng.uniform(*((0.3, 0.5) if kind == "jitter" else (0.15, 0.4)))
    centre = rng.uniform(low + amplitude, high - amplitude)
    if kind == "jitter":
        return centre + amplitude * rng.uniform(-1, 1, count)
    return centre + amplitude * np.sin(2 * np.pi * (pulse / rng.uniform(20, 200) + rng.random()))


def train(
    rng: np.random.Generator, kinds: tuple[str, ...], pulses: int, missing: float, false: float
) -> np.ndarray:
    true = round(pulses / (1 + false))
    count = int((true + 8 * true**0.5 + 16) / (1 - missing))
    x = np.stack([_values(rng, k, *own, count) for k, own in zip(kinds, RANGES, strict=True)], 1)
    x += rng.uniform(-1, 1, x.shape) * (x * [0.01, 0, 0.01] + [0, 5, 0])
    kept = np.flatnonzero(rng.random(count) >= missing)[: true + 1]
    times = (np.cumsum(x[:, 0]) - x[:, 0])[kept]
    arrivals = np.append(times, rng.uniform(times[0], times[-1], pulses - true))
    values = np.vstack([x[kept, 1:], rng.uniform(*RANGES[1:].T, (pulses - true, 2))])
    order = np.argsort(arrivals, kind="stable")
    return np.column_stack([np.diff(arrivals[order]), values[order[:-1]]])
