import numpy as np
import pytest

from lpi.io.text import text_recordings
from trisl_jax.errors import UserError

VOLTS = np.random.default_rng(0).integers(-99, 99, 200) / 64
TIMES_S = -2e-7 + 4e-9 * np.arange(200)


def rows(form="{t:.6e},{v}", times=TIMES_S):
    return "".join(
        form.format(n=n, t=t, us=t * 1e6, v=v, w=-v) + "\n"
        for n, (t, v) in enumerate(zip(times, VOLTS, strict=False))
    )


def opened(tmp_path, text, sample_rate_hz=None, encoding="utf-8"):
    (tmp_path / "a.csv").write_text(text, encoding)
    return text_recordings(tmp_path / "a.csv", sample_rate_hz)


LAYOUTS = {
    "plain": '"Time (s)","Voltage (V)"\n' + rows(),
    "microseconds": "t [µs]\tCH1 [V]\n" + rows("{us:.3f}\t{v}"),
    "decimal commas": "Zeit (us);Spannung\n" + rows("{us:.3f};{v}").replace(".", ","),
    "spaces": "Time (us) Voltage (V)\n" + rows("{us:.3f}  {v}"),
    "numpy": "# time_us,volts\n" + rows("{us:.3f},{v}"),
    "pandas": ",time_s,volts\n" + rows("{n},{t},{v}"),
    "times last": "Volts,Time (s)\n" + rows("{v},{t}"),
    "keysight": "x-axis,1\nsecond,Volt\n" + rows("{t:+.5E},{v:+}"),
    "picoscope": "Time,Channel A\n(us),(V)\n\n" + rows("{us:.4f},{v}"),
    "rigol": "X,CH1,Start,Increment,\nSequence,Volt,-2e-07,4e-09\n" + rows("{n},{v},"),
    "tektronix": "Model,MSO\n\nHorizontal Units,s\nRecord Length,200\nLabel,\nTIME,CH1\n" + rows(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_oscilloscope_gives_its_rate_by_its_times(tmp_path, caplog, layout):
    (recording,) = opened(tmp_path, LAYOUTS[layout])
    assert (recording.sample_rate_hz, caplog.text) == (250e6, "")
    np.testing.assert_array_equal(recording.read(0, recording.length), VOLTS)


@pytest.mark.parametrize(
    "text",
    [
        "Segments,1,SegmentSize,200\nTime,Ampl\n" + rows(),
        rows(),
        "Source,CH1" + rows(",,,{t},{v},")[1:],
    ],
    ids=["lecroy", "no header", "settings beside the samples"],
)
def test_times_with_no_unit_are_seconds_with_a_note(tmp_path, caplog, text):
    (recording,) = opened(tmp_path, text)
    assert (recording.sample_rate_hz, recording.length) == (250e6, 200)
    assert "Taking seconds" in caplog.text


def test_each_trace_is_a_channel_and_i_and_q_are_one(tmp_path):
    first, second = opened(tmp_path, "Time (s),CH1,CH2\n" + rows("{t},{v},{w}"))
    assert (first.channel, second.channel) == (0, 1)
    np.testing.assert_array_equal(second.read(0, 200), -VOLTS)
    (both,) = opened(tmp_path, "Time (s),Q (V),I (V)\n" + rows("{t},{w},{v}"))
    assert both.sample_rate_hz == 250e6
    np.testing.assert_array_equal(both.read(0, 200), VOLTS - 1j * VOLTS)


def test_a_column_of_words_is_reported(tmp_path, caplog):
    assert len(opened(tmp_path, "Time (s),CH1,CH2\n" + rows("{t},{v},clipped"))) == 1
    assert "left out: [3]" in caplog.text


def test_times_may_be_written_more_coarsely_than_their_step(tmp_path):
    (recording,) = opened(tmp_path, "Time (us),V\n" + rows("{us:.2f},{v}"))
    assert recording.sample_rate_hz == pytest.approx(250e6, rel=1e-3)


def test_rows_before_the_trace_starts_are_counted(tmp_path, caplog):
    (recording,) = opened(tmp_path, "x-axis,1\nsecond,Volt\n-2.08e-7,\n-2.04e-7,\n" + rows())
    assert (recording.length, "2 rows" in caplog.text) == (200, True)


@pytest.mark.parametrize(
    "text",
    [
        "Time (s),V\n" + rows(times=np.delete(TIMES_S, 100)),
        "Time (s),V\n" + rows(times=np.delete(np.arange(200) * 1e-9, 100)),
        "Time (s),V\n" + rows(times=np.r_[TIMES_S[:100], TIMES_S[:100]]),
        "Time,V\n" + rows("{us:.3f},{v}"),
        "Volts\n" + rows("{v}"),
    ],
    ids=["a missing row", "the same at a round step", "two sweeps", "no unit", "no times"],
)
def test_an_unclear_rate_names_the_flag_that_settles_it(tmp_path, text):
    with pytest.raises(UserError, match="--sample_rate"):
        opened(tmp_path, text)
    assert opened(tmp_path, text, 5e6)[0].sample_rate_hz == 5e6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Time (s),Freq,PW\n" + rows("{t},9400,1"), "pulse descriptors, not IQ"),
        ("Time (s),V\n-2.04e-7,clipped\n" + rows(), "clipped"),
        ("Time (s),V\n" + rows() + "6e-7,\n", "not text of samples"),
        ("#DIV/0!\n" + rows("{v}"), "#DIV/0!"),
        ("I;Q\n" + rows("1,234;-567"), "thousands or decimals"),
        ("I;Q\n" + rows("1.234;-567"), "thousands or decimals"),
        ("I,Q\n" + rows("{n},"), "under `i` alone"),
    ],
    ids=["descriptors", "bad first row", "bad last row", "formula", "commas", "points", "no Q"],
)
def test_what_is_not_samples_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        opened(tmp_path, text)


def test_another_encoding_is_refused(tmp_path):
    with pytest.raises(UserError, match="not UTF-8"):
        opened(tmp_path, LAYOUTS["microseconds"], encoding="cp1252")
