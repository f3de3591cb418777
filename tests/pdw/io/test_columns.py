import pytest

from trisl_jax.errors import UserError
from trisl_jax.pdw.io.columns import check_options, find_columns


def find(headers, columns=None, units=None):
    return find_columns(headers, check_options(columns, units))


@pytest.mark.parametrize(
    ("header", "role", "exponent"),
    [
        ("toa_us", "toa", 0),
        ("TOA (µs)", "toa", 0),
        ("TOA(ms)", "toa", 3),
        ("Pulse Start Time (s)", "toa", 6),
        ("time in nanoseconds", "toa", -3),
        ("toa_ticks", "toa", None),
        ("TOA (samples)", "toa", None),
        ("PRIs", "pri", None),
        ("DTOA", "pri", None),
    ],
)
def test_timing_headers(header, role, exponent):
    assert find(["SNR", header]) == {role: (1, exponent)}


@pytest.mark.parametrize(
    ("header", "role", "exponent"),
    [
        ("freq_mhz", "rf", 0),
        ("CF(MHz)", "rf", 0),
        (" Frequency [Hz] ", "rf", -6),
        ("freqGHz", "rf", 3),
        ("PulseWidth", "pw", None),
        ("width_s", "pw", 6),
        ("RadarID", "emitter", None),
        ("truth_id", "emitter", None),
        ("Sensor ID", "sensor", None),
    ],
)
def test_other_headers(header, role, exponent):
    assert find(["TOA", header])[role] == (1, exponent)


def test_one_column_gives_the_timing():
    assert find(["Time", "TOA", "PRI"]) == {"toa": (1, None)}
    assert find(["Time", "PRI"]) == {"pri": (1, None)}
    assert find(["TOA", "PRI"], {"pri": "PRI"}) == {"pri": (1, None)}


def test_options_override_headers():
    columns = {"toa": "time", "rf": "2", "label": ""}
    found = find(["TOA", "Time (s)", "x", "label"], columns, {"toa": "ns", "rf": "GHz"})
    assert found == {"toa": (1, -3), "rf": (2, 3)}


@pytest.mark.parametrize(
    ("headers", "columns", "units", "message"),
    [
        (["rf", "pw"], {}, {}, "no column of arrival times.*rf, pw.*--columns=toa=Time"),
        (["toa", "RF", "Freq"], {}, {}, "'RF' and 'Freq' could each.*--columns=rf=1"),
        (["toa"], {"rf": "3"}, {}, "--columns=rf=3 names no single column"),
        (["toa"], {"freq": "0"}, {}, "no role 'freq'"),
        (["toa"], {}, {"rf": "us"}, "--units=rf=us.*MHz"),
    ],
)
def test_mistakes(headers, columns, units, message):
    with pytest.raises(UserError, match=message):
        find(headers, columns, units)
