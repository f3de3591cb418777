"""A pulse's record in words, for a table."""

from collections.abc import Iterator, Sequence

from .output import Record, quantity

_LONGEST_CODE = 16
"""A longer code is left to CSV and JSON."""
_SAME = 0.98
"""A period this near the width, or a chip rate this near the bandwidth, tells nothing new."""


def _details(record: Record) -> Iterator[str]:
    if record["label"] != record["closest"]:
        yield f"closest {record['closest']} ({record['confidence']:.0%})"
    if record.get("channel"):
        yield f"channel {record['channel']}"
    if record.get("continuous"):
        yield "continuous"
    chirp = quantity(record["chirp_rate_hz_per_s"], "Hz/s", 4)
    if sweep := " ".join(filter(None, [record.get("shape"), chirp])):
        yield sweep
    if tones := record.get("tones_hz"):
        yield f"{len(tones)} hops"
    if record.get("chips"):
        yield f"{record['chips']} chips"
    if (code := record.get("code")) and len(code) <= _LONGEST_CODE:
        yield "code " + ("" if max(code) < 10 else "-").join(map(str, code))
    if (rate_hz := record["chip_rate_hz"]) and not _is_same(rate_hz, record["bandwidth_hz"]):
        yield f"chip rate {quantity(rate_hz, 'Hz', 4)}"
    if (period_s := record.get("period_s")) and not _is_same(period_s, record["width_s"]):
        yield f"period {quantity(period_s, 's', 4)}"
    if record.get("mirrored"):
        yield "mirrored"
    if note := record.get("note"):
        yield note[0].lower() + note[1:].removesuffix(".")


def _is_same(one: float, other: float | None) -> bool:
    return other is not None and min(one, other) >= _SAME * max(one, other)


def _cells(record: Record, *remarks: str) -> dict[str, str]:
    is_known = record["label"] == record["closest"]
    in_band = "" if record["in_band_snr_db"] is None else f" ({record['in_band_snr_db']})"
    return {
        "answer": record["label"] + f" ({record['confidence']:.0%})" * is_known,
        "start": quantity(record["start_s"], "s", 7),
        "width": quantity(record["width_s"], "s", 4),
        "centre": quantity(record["center_hz"], "Hz", 6),
        "bandwidth": quantity(record["bandwidth_hz"], "Hz", 4),
        "SNR (in band)": "" if record["snr_db"] is None else f"{record['snr_db']}{in_band} dB",
        "fit": "" if record.get("fit") is None else f"{record['fit']:.0%}",
        "details": ", ".join([*remarks, *_details(record)]),
    }


def rows_of(record: Record) -> list[dict[str, str]]:
    """Its own row, and one for each further pulse in the same row of a batch."""
    further = record.get("overlapping") or ()
    return [_cells(record), *(_cells(other, "in the row above") for other in further)]


def readable(records: Sequence[Record]) -> list[dict[str, str]]:
    """The rows of all the records, with their file if there are several."""
    has_files = len({record["file"] for record in records}) > 1
    return [
        {"file": record["file"] if has_files else "", **row}
        for record in records
        for row in rows_of(record)
    ]
