import struct
import tracemalloc

import numpy as np
import pytest
import scipy.io

from lpi.io.wav import wav_recording
from trisl_jax.errors import UserError

COUNTS = np.random.default_rng(0).integers(-(2**15), 2**15, (3_000, 2)).astype("<i2")
IQ = (COUNTS / 2**15).view(complex)[:, 0]
BYTES = COUNTS.tobytes()


def chunk(name, body, size=None):
    return (
        name + struct.pack("<I", len(body) if size is None else size) + body + bytes(len(body) % 2)
    )


def form(width=2, channels=2):
    stride = width * channels
    return chunk(
        b"fmt ", struct.pack("<HHIIHH", 1, channels, 12_000, 12_000 * stride, stride, 8 * width)
    )


def opened(tmp_path, *chunks, riff_error=0, kind=b"RIFF"):
    body = b"WAVE" + b"".join(chunks)
    (tmp_path / "a.wav").write_bytes(chunk(kind, body, len(body) + riff_error))
    return wav_recording(tmp_path / "a.wav", None)


def whole(recording):
    return recording.read(0, recording.length)


def kiwi_chunks():
    return [
        chunk(b"kiwi", bytes(10)) + chunk(b"data", BYTES[start : start + 2_048])
        for start in range(0, len(BYTES), 2_048)
    ]


def test_many_data_chunks_are_one_recording(tmp_path, caplog):
    recording = opened(tmp_path, form(), *kiwi_chunks())
    assert (recording.length, recording.sample_rate_hz, caplog.text) == (3_000, 12_000, "")
    for start, stop in [(0, 3_000), (512, 1_024), (511, 1_025), (2_999, 3_000)]:
        np.testing.assert_array_equal(recording.read(start, stop), IQ[start:stop])


def test_a_recorder_that_stopped_within_its_last_chunk(tmp_path, caplog):
    recording = opened(tmp_path, form(), b"".join(kiwi_chunks())[:-1_002])
    np.testing.assert_array_equal(whole(recording), IQ[:-251])
    assert "1002 bytes early" in caplog.text


@pytest.mark.parametrize("riff_error", [-12_000, -36, -8, 1, 8, 44])
def test_the_riff_size_does_not_matter(tmp_path, riff_error):
    recording = opened(tmp_path, form(), *kiwi_chunks(), riff_error=riff_error)
    np.testing.assert_array_equal(whole(recording), IQ)


@pytest.mark.parametrize("size", [0, 2**32 - 1, len(BYTES) + 44])
def test_a_data_size_that_was_never_put_right(tmp_path, size):
    np.testing.assert_array_equal(whole(opened(tmp_path, form(), chunk(b"data", BYTES, size))), IQ)


def test_bytes_that_no_chunk_holds_are_reported(tmp_path, caplog):
    assert opened(tmp_path, form(), chunk(b"data", BYTES, 4_000)).length == 1_000
    assert "8000 bytes" in caplog.text


XML = '<?xml version="1.0"?><SDR-XML-Root><Definition RadioCenterFreq="9410000000"/></SDR-XML-Root>'


@pytest.mark.parametrize(
    ("auxi", "tuned_hz"),
    [
        (bytes(32) + struct.pack("<I", 2_900_000_000) + bytes(128), 2.9e9),
        (XML.encode("utf-16-le"), 9.41e9),
        (b"odd", 0),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_auxi_gives_the_tuning(tmp_path, caplog, auxi, tuned_hz, order):
    recording = opened(tmp_path, form(), *[chunk(b"auxi", auxi), chunk(b"data", BYTES)][::order])
    assert (recording.tuned_hz, "no tuning" in caplog.text) == (tuned_hz, not tuned_hz)
    np.testing.assert_array_equal(whole(recording), IQ)


def test_24_bits_and_rf64(tmp_path):
    data = (COUNTS.astype("<i4") << 8).view(np.uint8).reshape(-1, 4)[:, :3].tobytes()
    sizes = chunk(b"ds64", struct.pack("<QQQI", 0, len(data), 3_000, 0))
    chunks = sizes, form(3), chunk(b"data", data, 2**32 - 1), chunk(b"LIST", bytes(60))
    np.testing.assert_array_equal(whole(opened(tmp_path, *chunks, kind=b"RF64")), IQ)


def test_one_channel_of_floats_is_real(tmp_path):
    scipy.io.wavfile.write(tmp_path / "a.wav", 8_000, IQ.real.astype(np.float32))
    samples = whole(wav_recording(tmp_path / "a.wav", None))
    np.testing.assert_array_equal(samples, IQ.real.astype(np.float32), strict=True)


def test_a_size_that_wrapped_at_4_gib_is_read_a_slice_at_a_time(tmp_path):
    opened(tmp_path, form(), chunk(b"data", bytes(len(BYTES))))
    with (tmp_path / "a.wav").open("r+b") as stream:
        stream.seek(44 + 2**32)
        stream.write(BYTES)
    tracemalloc.start()
    recording = wav_recording(tmp_path / "a.wav", None)
    np.testing.assert_array_equal(recording.read(2**30, recording.length), IQ)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (tmp_path / "a.wav").unlink()
    assert peak < 2**22


def test_four_channels_are_refused(tmp_path):
    with pytest.raises(UserError, match="4 channels"):
        opened(tmp_path, form(channels=4), chunk(b"data", BYTES))
