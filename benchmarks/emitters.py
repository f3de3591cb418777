"""Emitters and receivers with known numbers, in NumPy. It shares no code with the library.

docs/fitting.md lists the ranges. Every train is a table, as a user would bring it.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

KINDS = ("constant", "stagger", "dwell_switch", "jitter", "periodic", "sliding", "hopping")
COLUMNS = {"pri": "toa_us", "rf": "rf_mhz", "pw": "pw_us"}

MOST_ERROR = {"pri": 0.01, "rf": 0.001, "pw": 0.01}
"""The largest relative deviation of a receiver's errors."""
SWINGS = {"pri": (0.1, 0.45), "rf": (0.008, 0.15), "pw": (0.1, 0.6)}
"""The range of a pattern's relative half-swing."""
RECEIVER_US = 0.05
"""Independent scatter up to this is `constant`, so jitter is drawn above it."""


class Pattern(NamedTuple):
    kind: str
    centre: float
    swing: float
    levels: np.ndarray
    """In the order sent, relative to the centre."""
    length: float
    """The dwell, or the period of a slide or a sinusoid, in pulses."""
    is_gaussian: bool

    @property
    def cycle(self) -> float:
        """The pulses after which it repeats."""
        if self.kind in ("stagger", "dwell_switch"):
            return len(self.levels) * self.length
        return self.length

    @property
    def detail(self) -> float:
        """The finest relative difference that a receiver must resolve to see the pattern."""
        if len(self.levels):
            return float(np.diff(np.sort(self.levels)).min())
        return np.inf if self.kind == "constant" else self.swing / 4


class Train(NamedTuple):
    table: pd.DataFrame
    truth: dict[str, Any]
    """`missing_ratio`, `false`, and for each parameter its `kind`, `mean` and `levels`."""
    shows_pattern: bool


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _is_slide(levels: np.ndarray) -> bool:
    """Whether four or more levels step one way, by steps that are equal or nearly."""
    rising = (np.diff(np.roll(way, -way.argmin())) for way in (levels, -levels))
    return len(levels) >= 4 and any(np.ptp(steps) < 0.5 * steps.mean() for steps in rising)


def _levels(rng: np.random.Generator, kind: str, swing: float) -> np.ndarray:
    count = rng.integers(3 if kind == "hopping" else 2, 9)
    if kind == "stagger" and rng.random() < 0.15:
        count = rng.integers(9, 17)
    least = 2 * swing / (count - 1) * (1 if rng.random() < 0.25 else 0.4)
    slack = np.sort(rng.random(count)) * (2 * swing - least * (count - 1))
    rising = 1 - swing + slack + least * np.arange(count)
    while _is_slide(levels := rng.permutation(rising)) and kind == "stagger":
        pass
    return levels


def draw_pattern(
    rng: np.random.Generator, name: str, kind: str, centre: float, longest: float
) -> Pattern:
    """A pattern whose cycle is up to `longest` pulses, or as short as its kind allows."""
    swing = log_uniform(rng, *SWINGS[name])
    if kind == "jitter" and name != "rf":
        swing = max(swing, 2.2 * RECEIVER_US / centre)
    has_levels = kind in ("stagger", "dwell_switch", "hopping")
    levels = _levels(rng, kind, swing) if has_levels else np.empty(0)
    length = 1.0
    if kind == "dwell_switch":
        length = round(log_uniform(rng, 8, max(longest / len(levels), 9)))
    elif kind == "sliding":
        length = round(log_uniform(rng, 4, max(longest, 5)))
    elif kind == "periodic":
        length = log_uniform(rng, 10, max(longest, 11))
    return Pattern(kind, centre, swing, levels, length, rng.random() < 0.3 and swing < 0.35)


def unit_noise(rng: np.random.Generator, count: int, is_gaussian: bool) -> np.ndarray:
    return rng.normal(size=count) if is_gaussian else rng.uniform(-(3**0.5), 3**0.5, count)


def sent_values(rng: np.random.Generator, pattern: Pattern, count: int) -> np.ndarray:
    kind, centre, swing, levels, length, is_gaussian = pattern
    place = np.arange(count) + rng.integers(10**6)
    if kind in ("stagger", "dwell_switch"):
        return centre * levels[place // int(length) % len(levels)]
    if kind == "hopping":
        return centre * rng.choice(levels, count)
    if kind == "jitter":
        return centre * np.maximum(1 + swing / 3**0.5 * unit_noise(rng, count, is_gaussian), 0.1)
    if kind == "periodic":
        return centre * (1 + swing * np.sin(2 * np.pi * place / length))
    if kind == "sliding":
        return centre * (
            1 + rng.choice([-1, 1]) * swing * (2 * (place % length) / (length - 1) - 1)
        )
    return np.full(count, centre)


def draw_emitter(rng: np.random.Generator, longest: float) -> dict[str, Pattern]:
    """Any kind for each parameter. Half of all RFs and PWs are constant."""
    pri = log_uniform(rng, 1, 10_000)
    centres = {"pri": pri, "rf": log_uniform(rng, 500, 18_000)}
    centres["pw"] = max(pri * log_uniform(rng, 0.002, 0.08), 0.25)
    kinds = {name: str(rng.choice(KINDS)) for name in COLUMNS}
    kinds |= {name: "constant" for name in ("rf", "pw") if rng.random() < 5 / 12}
    return {name: draw_pattern(rng, name, kinds[name], centres[name], longest) for name in COLUMNS}


class Receiver(NamedTuple):
    errors: dict[str, float]
    steps: dict[str, float]
    """Of each quantiser, in µs or MHz; 0 for none."""
    is_gaussian: bool
    errors_add_up: bool
    """Whether each interval has its own error, and not each arrival time."""
    missing: float
    false: float


def draw_receiver(rng: np.random.Generator, emitters: list[dict[str, Pattern]]) -> Receiver:
    """Errors and steps are at most a fifth and a third of the patterns' finest detail."""
    errors, steps = {}, {}
    for name, most in MOST_ERROR.items():
        patterns = [emitter[name] for emitter in emitters]
        detail = min(p.detail / (1 + p.swing) for p in patterns)
        errors[name] = min(log_uniform(rng, most / 100, most), detail / 5) * (rng.random() < 0.8)
        step = min(log_uniform(rng, most / 10, 3 * most), detail / 3) * (rng.random() < 0.3)
        if errors[name] < step / 2 and name != "pri":
            step = min(step, 0.006)  # Without dither, rounding alone would move a level by 1%.
        steps[name] = step * min(p.centre for p in patterns)
    missing, false = rng.uniform(0, 0.5) * (rng.random() < 0.8), rng.uniform(0, 0.3)
    is_gaussian, errors_add_up, has_false = rng.random(3) < 0.5
    return Receiver(errors, steps, is_gaussian, errors_add_up, missing, false * has_false)


PERFECT = Receiver(dict.fromkeys(COLUMNS, 0.0), dict.fromkeys(COLUMNS, 0.0), True, True, 0.0, 0.0)


def receive(
    rng: np.random.Generator, sent: dict[str, np.ndarray], receiver: Receiver, in_beam: np.ndarray
) -> pd.DataFrame:
    """The table of pulses. Its index is each pulse's place as sent, or −1 for a false one."""
    count = len(in_beam)
    error = {n: receiver.errors[n] * unit_noise(rng, count, receiver.is_gaussian) for n in COLUMNS}
    columns = {name: values * (1 + error[name]) for name, values in sent.items()}
    intervals = columns["pri"] if receiver.errors_add_up else sent["pri"]
    columns["pri"] = np.cumsum(intervals) - intervals
    if not receiver.errors_add_up:
        columns["pri"] += error["pri"] * sent["pri"].min() / 2**0.5
    table = pd.DataFrame(columns)[in_beam & (rng.random(count) >= receiver.missing)]

    reach = {"pri": 1, "rf": rng.uniform(1.05, 1.5), "pw": rng.uniform(1.5, 4)}
    strays = round(receiver.false * len(table))
    false = {
        name: rng.uniform(values.min() / reach[name], values.max() * reach[name], strays)
        for name, values in columns.items()
    }
    table = pd.concat([table, pd.DataFrame(false, index=np.full(strays, -1))]).sort_values("pri")
    for name, step in receiver.steps.items():
        table[name] = (table[name] / step).round() * step if step else table[name]
    return table.rename(columns=COLUMNS)


def _shows_pattern(pattern: Pattern, places: np.ndarray, burst: int) -> bool:
    """Whether two cycles pass with every part of one seen, and each level in eight pulses.

    Under a scan, a burst must hold a cycle, or a cycle must outlast four scans.
    """
    if pattern.kind in ("constant", "jitter", "hopping"):
        return True
    scan = burst + np.diff(places).max()
    parts = len(pattern.levels) or min(int(pattern.cycle), 8)
    seen = np.bincount((places % pattern.cycle / pattern.cycle * parts).astype(int), None, parts)
    is_sampled = burst >= pattern.cycle or pattern.length >= 4 * scan
    return bool(np.ptp(places) >= 2 * pattern.cycle and seen.min() >= 8 and is_sampled)


def draw_train(seed: int, *, most_pulses: int = 100_000, exact: bool = False) -> Train:
    """One emitter through one receiver. An `exact` receiver has no fault of any kind."""
    rng = np.random.default_rng([seed, 0])
    pulses = round(log_uniform(rng, 64, most_pulses))
    emitter = draw_emitter(rng, longest=min(pulses / 2, 20_000))
    receiver = PERFECT if exact else draw_receiver(rng, [emitter])
    burst = gap = 0
    if not exact and rng.random() < 0.25:
        burst = round(log_uniform(rng, 24, 300))
        gap = round(burst * log_uniform(rng, 1.5, 20))
    in_beam_count = round(pulses / (1 + receiver.false) / (1 - receiver.missing))
    count = in_beam_count + (gap * (in_beam_count // burst) if gap else 0)
    in_beam = np.arange(count) % (burst + gap) < burst if gap else np.ones(count, bool)
    sent = {name: sent_values(rng, pattern, count) for name, pattern in emitter.items()}
    table = receive(rng, sent, receiver, in_beam)

    places = table.index[table.index >= 0].to_numpy()
    truth: dict[str, Any] = {"missing_ratio": 1 - len(places) / in_beam.sum()}
    truth |= {"false": len(table) - len(places), "receiver": receiver, "scan": (burst, gap)}
    for name, pattern in emitter.items():
        # A random RF or PW that was lost leaves no trace, so its mean is that of those received.
        is_random = name != "pri" and pattern.kind in ("jitter", "hopping")
        truth[name] = {
            "kind": pattern.kind,
            "mean": sent[name][places if is_random else in_beam].mean(),
            "levels": np.sort(pattern.levels) * pattern.centre,
            "pattern": pattern,
        }
    shows = all(_shows_pattern(p, places, burst or count) for p in emitter.values())
    return Train(table, truth, shows)


def number_error(truth: dict[str, Any], answer: dict[str, Any]) -> float:
    """The largest relative error of one parameter's mean and levels; infinite for a wrong count."""
    levels = np.array(answer.get("levels", []))
    if answer["mean"] is None or len(levels) != len(truth["levels"]):
        return np.inf
    found, true = np.append(levels, answer["mean"]), np.append(truth["levels"], truth["mean"])
    return float(np.abs(found / true - 1).max())


def is_right(truth: dict[str, Any], record: dict[str, Any]) -> bool:
    """Three right kinds, means and levels within 1%, and the missing share within 0.02."""
    return (
        all(record[name]["label"] == truth[name]["kind"] for name in COLUMNS)
        and all(number_error(truth[name], record[name]) <= 0.01 for name in COLUMNS)
        and abs(record["missing_ratio"] - truth["missing_ratio"]) <= 0.02
    )


def is_surely_wrong(truth: dict[str, Any], record: dict[str, Any]) -> bool:
    """A wrong kind, or a mean or level over 5% off, at a confidence of 90% or more."""
    return any(
        record[name]["label"] != "unknown"
        and record[name]["confidence"] >= 0.9
        and (
            record[name]["label"] != truth[name]["kind"]
            or number_error(truth[name], record[name]) > 0.05
        )
        for name in COLUMNS
    )


def draw_modes(seed: int) -> tuple[pd.DataFrame, list[int]]:
    """Two to five modes that share their kinds, and the row at which each starts.

    From one to the next, PRI or PW changes by 20% or more, or RF by 2% or more, or several do.
    Each lasts 200 to 2,000 pulses, and a pattern's cycle up to 100.
    """
    rng = np.random.default_rng([seed, 1])
    modes = [draw_emitter(rng, longest=100)]
    for _ in range(rng.integers(1, 5)):
        changed = rng.permutation(list(COLUMNS))[: rng.integers(1, 4)]
        modes.append(dict(modes[-1]))
        for name in changed:
            factor = log_uniform(rng, *((1.02, 1.2) if name == "rf" else (1.2, 4)))
            centre, first = modes[-1][name].centre, modes[0][name].centre
            centre = centre / factor if centre > first * factor else centre * factor
            modes[-1][name] = modes[-1][name]._replace(centre=centre)
    modes = modes[:: rng.choice([-1, 1])]
    receiver = draw_receiver(rng, modes)
    counts = (rng.integers(200, 2001, len(modes)) / (1 - receiver.missing)).astype(int)
    sent = {
        name: np.concatenate(
            [sent_values(rng, mode[name], n) for mode, n in zip(modes, counts, strict=True)]
        )
        for name in COLUMNS
    }
    table = receive(rng, sent, receiver, np.ones(counts.sum(), bool))
    starts = [int(np.argmax(table.index >= place)) for place in np.cumsum(counts)[:-1]]
    return table, [0, *starts]
