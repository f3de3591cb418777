import numpy as np
import pytest

from lpi.plots import Scene, plot_pulses
from lpi.recordings import array_recording
from lpi.records import Pulse
from lpi.track import TRACK
from lpi.transforms.overview import max_hold

RATE_HZ = 1e6
TONE = np.exp(0.5j * np.arange(100)).astype(np.complex64)


def record(start_s, label="CW", center_hz=0.0, **fields):
    place = {"start_s": start_s, "width_s": 5e-5, "center_hz": center_hz, "bandwidth_hz": None}
    return {"label": label, "confidence": 0.9, **place, **fields}


def place_of_peak(overview):
    row, column = np.unravel_index(np.nanargmax(overview.magnitude), overview.magnitude.shape)
    rows, columns = overview.magnitude.shape
    time_s = np.interp(column + 0.5, (0, columns), overview.span_s)
    return time_s, np.interp(row + 0.5, (0, rows), overview.band_hz)


@pytest.mark.parametrize("is_real", [False, True])
def test_a_short_pulse_keeps_its_level_and_place_in_a_long_overview(is_real):
    iq, first = np.zeros(1_200_000, np.complex64), 2**19 - 8  # Across two blocks.
    iq[first : first + 16] = np.exp(2j * np.pi * 0.25 * np.arange(16))
    run = array_recording(iq.real if is_real else iq, RATE_HZ)._replace(tuned_hz=1e9)
    overview = max_hold([run])
    assert overview.magnitude.shape == (129 if is_real else 256, 1000)
    assert overview.magnitude.max() == pytest.approx(16 / 128 / (1 + is_real), rel=0.02)
    assert place_of_peak(overview) == (pytest.approx(0.5243, abs=1e-3), pytest.approx(1.00025e9))
    assert max_hold([run], until_s=0.5).span_s == (0, 0.5)


def test_an_overview_places_each_run_at_its_own_time_and_tuning():
    quiet, loud = (array_recording(gain * np.ones(2560, complex), RATE_HZ) for gain in (1, 2))
    overview = max_hold([quiet, loud._replace(offset=5120, tuned_hz=3e6)])
    time_s, frequency_hz = place_of_peak(overview)
    assert (time_s > 5.12e-3, frequency_hz) == (True, pytest.approx(3e6, abs=1e4))
    assert np.isnan(overview.magnitude[:, 20:40]).all()


def test_records_are_matched_to_their_cut_outs_by_time_and_band():
    pulses = [Pulse(TONE, RATE_HZ), *(Pulse(TONE, RATE_HZ, "", 500, hz) for hz in (0, 4e6))]
    records = [record(1e-5), record(4e-5), record(5.2e-4, center_hz=4.1e6), record(5.2e-4)]
    assert TRACK.match(pulses, records) == [records[:2], [records[3]], [records[2]]]
    rows = [record(2e-5, label) for label in "ABC"]
    assert TRACK.match(pulses[:1] * 3, rows) == [[row] for row in rows]


def test_every_record_has_a_box_and_its_class_in_the_legend():
    overview = max_hold([array_recording(np.resize(TONE, 100_000), RATE_HZ)])
    records = [record(n * 3e-4) for n in range(300)]
    records += [record(0.05, "$P4", 2e5, bandwidth_hz=1e5, width_s=0.01), record(0, "weak", None)]
    pair = records[0] | {"overlapping": [records[-1]]}
    figure = plot_pulses([Pulse(TONE, RATE_HZ)], [[pair]], scenes=[Scene("a", overview, records)])
    above, below = figure.subfigs
    tones, (code,), (weak,) = (boxes.get_paths() for boxes in above.axes[0].collections)
    assert len(tones) == 300
    np.testing.assert_allclose(code.get_extents().extents, [50, 0.15, 60, 0.25])
    assert weak.get_extents().height == pytest.approx(1)
    assert [text.get_text() for text in above.legends[0].texts] == [
        "CW (300)",
        r"\$P4 (1)",
        "weak (1)",
    ]
    assert 10 < len(above.axes[0].texts) < 60
    assert (below.axes[0].get_title(), len(below.axes[0].patches)) == ("CW (90%) + weak (90%)", 2)
