import contextlib
import json
import tracemalloc

import h5py
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.io
import sigmf
from hypothesis import given
from hypothesis import strategies as st

from lpi.detection import search
from lpi.io.containers import open_file
from lpi.io.readers import as_pulses, read_labelled, read_pulses
from lpi.records import Pulse
from trisl_jax._host import files
from trisl_jax.errors import UserError

RATE_HZ = 2e6
STARTS = (2_000, 5_000)


def make_counts():
    """Two chirps in noise, as (samples, 2) values that every datatype holds exactly."""
    iq = 3 * np.random.default_rng(0).normal(size=16_000).view(complex)
    for start in STARTS:
        iq[start : start + 500] += 60 * np.exp(1j * np.cumsum(np.linspace(0.3, 1.5, 500)))
    return np.rint(iq.view(float).reshape(-1, 2)).astype(np.int8)


COUNTS = make_counts()
PAIRS = (COUNTS / 128).astype(np.float32)
INT16 = COUNTS.astype("<i2") * 256
IQ = PAIRS.view(np.complex64)[:, 0]
ROWS = IQ[:300].reshape(3, 100)


def save_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            value = np.atleast_2d(value).T
            if np.iscomplexobj(value):
                value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
            file[name] = value


def save_noted_integers(path):
    """Complex int16, beside a line of text and a string object, which MATLAB stores as numbers."""
    variables = {
        "x": (np.rec.fromarrays(INT16.T, names="real,imag")[None], "int16"),
        "fs": ([[RATE_HZ]], "double"),
        "note": (np.full((80, 1), ord("a"), np.uint16), "char"),
        "site": (np.ones((1, 40), np.uint32), "string"),
    }
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, (value, kind) in variables.items():
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_(kind)


def save_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def save_sigmf(path, data=INT16, info=(), captures=({},), annotations=()):
    path.with_suffix(".sigmf-data").write_bytes(bytes(data))
    info = {"datatype": "ci16_le", "sample_rate": RATE_HZ, "version": "1.2.0", **dict(info)}

    def core(fields):
        return {f"core:{key}": value for key, value in fields.items() if value is not None}

    metadata = {
        "global": core(info),
        "captures": [core({"sample_start": 0} | capture) for capture in captures],
        "annotations": [core(annotation) for annotation in annotations],
    }
    path.with_suffix(".sigmf-meta").write_text(json.dumps(metadata))
    return path.with_suffix(".sigmf-meta")


def save_archive(path):
    sigmf.fromfile(save_sigmf(path.with_name("source"))).tofile(path)


def assert_cut_from(pulses, iq, starts=STARTS):
    assert [pulse.offset + 50 for pulse in pulses] == pytest.approx(starts, abs=16)
    for pulse in pulses:
        assert (pulse.iq.dtype, pulse.sample_rate_hz) == (iq.dtype, RATE_HZ)
        np.testing.assert_array_equal(pulse.iq, iq[pulse.offset :][: len(pulse.iq)])


WITHOUT_RATE = {
    "a.cf32": IQ.tofile,
    "a.ci16": INT16.tofile,
    "a.ci8": COUNTS.tofile,
    "a.fc64": IQ.astype(complex).tofile,
    "a.cs32": (INT16.astype("<i4") << 16).tofile,
    "a.C16": INT16.tofile,
    "a.c8": COUNTS.tofile,
    "complex.npy": lambda path: np.save(path, IQ.astype(complex)),
    "columns.npy": lambda path: np.save(path, INT16),
    "rows.npy": lambda path: np.save(path, PAIRS.T),
    "unnamed.npz": lambda path: np.savez(path, IQ),
    "a.csv": lambda path: np.savetxt(path, PAIRS[:, ::-1], "%.9f", ",", header="Q,I", comments=""),
    "bare.sigmf-meta": lambda path: save_sigmf(path, info={"sample_rate": None}),
}
WITH_RATE = {
    "a.npz": lambda path: np.savez(path, iq=IQ, sample_rate=RATE_HZ),
    "v5.mat": lambda path: scipy.io.savemat(path, {"x": IQ, "t": np.arange(99.0), "Fs": RATE_HZ}),
    "split.mat": lambda path: scipy.io.savemat(path, {"I": IQ.real, "Q": IQ.imag, "fs": RATE_HZ}),
    "v73.mat": lambda path: save_mat73(path, x=IQ, fs=RATE_HZ),
    "pairs73.mat": lambda path: save_mat73(path, x=PAIRS, fs=RATE_HZ),
    "integers73.mat": save_noted_integers,
    "gqrx_20240501_120000_1090000000_2000000_fc.raw": IQ.tofile,
    "a.h5": lambda path: save_hdf5(path, iq=IQ, sample_rate=RATE_HZ),
    "a.wav": lambda path: scipy.io.wavfile.write(path, int(RATE_HZ), INT16),
    "a.sigmf-meta": save_sigmf,
    "a.sigmf-data": save_sigmf,
    **dict.fromkeys(["a.sigmf", "a.sigmf.gz", "a.sigmf.xz", "a.sigmf.zip"], save_archive),
}
CONTAINERS = WITHOUT_RATE | WITH_RATE


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_pulses(tmp_path, name):
    CONTAINERS[name](path := tmp_path / name)
    pulses = list(read_pulses(path, sample_rate_hz=None if name in WITH_RATE else RATE_HZ))
    assert_cut_from(pulses, IQ)
    assert {pulse.recording for pulse in pulses} == {str(path)}


@pytest.mark.parametrize("name", WITHOUT_RATE)
def test_a_missing_sample_rate_names_the_flag(tmp_path, name):
    WITHOUT_RATE[name](tmp_path / name)
    with pytest.raises(UserError, match=f"{name}.*--sample_rate"):
        list(read_pulses(tmp_path / name))


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_file_that_is_cut_short_or_empty_is_refused(tmp_path, name):
    CONTAINERS[name](path := tmp_path / name)
    content = path.read_bytes()
    for size in (content.index(b",", 999) if name == "a.csv" else len(content) // 2 | 1, 0):
        path.write_bytes(content[:size])
        with pytest.raises(UserError, match=name):
            list(read_pulses(path, sample_rate_hz=RATE_HZ))


def test_unsigned_bytes_are_centred_on_127_5(tmp_path):
    (COUNTS.astype(int) + 128).astype(np.uint8).tofile(path := tmp_path / "a.bin")
    (pulse,) = as_pulses(np.fromfile(path, np.uint8).reshape(-1, 2), sample_rate_hz=1)
    np.testing.assert_array_equal(pulse.iq, IQ + (0.5 + 0.5j) / 128)
    assert len(list(read_pulses(path, sample_rate_hz=RATE_HZ, datatype="cu8"))) == 2


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("a.f32", IQ.real, IQ.real),
        ("a.s16", INT16[:, 0], IQ.real),
        ("a.uc8", (COUNTS.astype(int) + 128).astype(np.uint8), IQ + (0.5 + 0.5j) / 128),
    ],
)
def test_an_extension_gives_the_datatype(tmp_path, name, stored, expected):
    stored.tofile(tmp_path / name)
    ((recording,),) = open_file(tmp_path / name, RATE_HZ, None)
    np.testing.assert_array_equal(recording.read(0, recording.length), expected, strict=True)


def test_gqrx_names_the_tuning(tmp_path):
    IQ.tofile(path := tmp_path / "gqrx_20240501_120000_1090000000_2000000_fc.raw")
    ((recording,),) = open_file(path, None, None)
    assert (recording.tuned_hz, recording.sample_rate_hz) == (1090e6, RATE_HZ)


@pytest.mark.parametrize(("stated", "tuned_hz"), [(9e9, 9e9), ([1e5, 2e5], 0)])
def test_a_batch_has_one_tuning(tmp_path, stated, tuned_hz):
    rows = IQ[:200].reshape(2, 100)
    np.savez(path := tmp_path / "a.npz", iq=rows, sample_rate=RATE_HZ, center_frequency=stated)
    assert [pulse.tuned_hz for pulse in read_pulses(path)] == [tuned_hz] * 2


def test_a_note_beside_real_samples_is_passed_over(tmp_path):
    save_noted_integers(path := tmp_path / "a.mat")
    with h5py.File(path, "r+") as file:
        del file["x"]
        file["x"] = INT16[None, :, 0]
    ((recording,),) = open_file(path, None, None)
    np.testing.assert_array_equal(recording.read(0, recording.length), IQ.real)


@pytest.mark.parametrize(
    ("stored", "class_code", "expected"),
    [(INT16 @ np.array([1, 1j]), 10, IQ), (COUNTS[:, 0].view("u1"), 6, COUNTS[:, 0].view("u1"))],
    ids=["complex int16", "doubles packed as bytes"],
)
def test_version_5_is_scaled_by_its_class(tmp_path, stored, class_code, expected):
    scipy.io.savemat(path := tmp_path / "a.mat", {"x": stored})
    with path.open("r+b") as stream:
        stream.seek(144)  # The first variable's class, which SciPy cannot be told to write.
        stream.write(bytes([class_code]))
    ((recording,),) = open_file(path, RATE_HZ, None)
    np.testing.assert_array_equal(recording.read(0, recording.length), expected)


def test_a_column_of_text_is_a_real_recording(tmp_path):
    np.savetxt(path := tmp_path / "a.asc", IQ.real, header="a comment")
    assert_cut_from(list(read_pulses(path, sample_rate_hz=RATE_HZ)), IQ.real)


def test_a_given_rate_overrides_the_files_with_a_warning(tmp_path, caplog):
    assert next(read_pulses(save_sigmf(tmp_path / "a"), sample_rate_hz=5)).sample_rate_hz == 5
    assert "2e+06 Hz" in caplog.text


def test_memory_does_not_grow_with_the_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "BLOCK_SAMPLES", 2**18)
    monkeypatch.setattr(search, "cores", lambda: 1)  # Threads would make the peak a matter of luck.
    peaks = []
    for repeats in (40, 160):
        np.tile(IQ, repeats).tofile(path := tmp_path / f"{repeats}.cf32")
        tracemalloc.start()
        assert sum(1 for _ in read_pulses(path, sample_rate_hz=RATE_HZ)) == 2 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_the_pulses_do_not_depend_on_the_number_of_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "BLOCK_SAMPLES", 2**17)
    np.tile(IQ, 20).tofile(path := tmp_path / "a.cf32")
    found = []
    for count in (1, 3):
        monkeypatch.setattr(search, "cores", lambda count=count: count)
        found.append(
            [(p.offset, p.iq.tobytes()) for p in read_pulses(path, sample_rate_hz=RATE_HZ)]
        )
    assert len(found[0]) == 40
    assert found[0] == found[1]


def test_sigmf_channels_are_read_as_sigmf_reads_them(tmp_path):
    data = np.stack([INT16[:, 0], np.roll(INT16[:, 1], 1_000)], axis=1)
    path = save_sigmf(tmp_path / "a", data, {"datatype": "ri16_le", "num_channels": 2})
    pulses, expected = list(read_pulses(path)), sigmf.fromfile(path).read_samples()
    assert [pulse.channel for pulse in pulses] == [0, 1, 0, 1]
    assert_cut_from(pulses[::2], expected[:, 0])
    assert_cut_from(pulses[1::2], expected[:, 1], np.add(STARTS, 1_000))


def test_sigmf_captures_have_headers_and_tunings(tmp_path):
    parts = np.split(INT16.astype(">i2"), [2_200, 4_000])
    data = b"".join(b"\x7f" * 7 + part.tobytes() for part in parts) + b"end"
    captures = [
        {"sample_start": start, "header_bytes": 7, "frequency": tuned_hz}
        for start, tuned_hz in [(0, 9e9), (2_200, 9e9), (4_000, 3e9)]
    ]
    info = {"datatype": "ci16_be", "trailing_bytes": 3}
    pulses = list(read_pulses(save_sigmf(tmp_path / "a", data, info, captures)))
    assert_cut_from(pulses, IQ)
    assert [pulse.tuned_hz for pulse in pulses] == [9e9, 3e9]


def test_sigmf_annotations_label_their_samples(tmp_path):
    annotations = [
        {"sample_start": 2_100, "sample_count": 500, "label": "up"},
        {"sample_start": 7_100},
    ]
    path = save_sigmf(tmp_path / "a", INT16, {"offset": 100}, [{"sample_start": 100}], annotations)
    first, second = read_labelled(path)
    assert (first.label, first.recording, second.label) == ("up", str(path), "")
    np.testing.assert_array_equal(first.iq, IQ[2_000:2_500])
    np.testing.assert_array_equal(second.iq, IQ[7_000:])


@pytest.mark.parametrize("rows", [ROWS, ROWS[:1], ROWS[:2].real])
def test_a_batch_gives_its_rows_without_detection(tmp_path, rows):
    labels = ["a", "", "=b"][: len(rows)]
    np.savez(tmp_path / "a.npz", iq=rows, sample_rate=RATE_HZ, label=labels)
    pulses = list(read_pulses(tmp_path / "a.npz"))
    np.testing.assert_array_equal([pulse.iq for pulse in pulses], rows)
    assert [pulse[1:] for pulse in pulses] == [
        Pulse(IQ, RATE_HZ, name, is_row=len(rows) > 1)[1:] for name in labels
    ]


def test_radchar(tmp_path):
    fields = [("signal_type", "i8"), ("signal_to_noise_ratio", "i8")]
    rows = IQ[:1_024].reshape(2, 512)
    save_hdf5(tmp_path / "a.h5", iq=rows, labels=np.array([(3, -6), (1, 20)], fields))
    pulses = list(read_labelled(tmp_path / "a.h5"))
    assert [(p.label, p.snr_db) for p in pulses] == [("frank_code", -6), ("barker_code", 20)]
    assert pulses[0].sample_rate_hz == 3.2e6
    np.testing.assert_array_equal([pulse.iq for pulse in pulses], rows)


@pytest.mark.parametrize("is_beside", [True, False])
def test_deepradar(tmp_path, is_beside):
    table = {"lbl_val": np.array([[1, -12, 0], [23, 4, 0.0]])}
    save_mat73(
        tmp_path / "X_val.mat",
        X_val=PAIRS[:2_048].reshape(2, 1_024, 2),
        **{} if is_beside else table,
    )
    if is_beside:
        scipy.io.savemat(tmp_path / "lbl_val.mat", table)
    pulses = list(read_labelled(tmp_path))
    assert [(p.label, p.snr_db, p.sample_rate_hz) for p in pulses] == [
        ("LFM", -12, 1e8),
        ("Noise", 4, 1e8),
    ]
    np.testing.assert_array_equal([pulse.iq for pulse in pulses], IQ[:2_048].reshape(2, -1))


def test_folders_name_the_classes(tmp_path):
    for folder in ("chirp", "weak", "unlabelled", ".cache"):
        (tmp_path / folder).mkdir()
    save_sigmf(tmp_path / "chirp" / "a")
    np.save(tmp_path / "weak" / "a.npy", IQ[:1_000])
    np.savez(tmp_path / "unlabelled" / "a.npz", iq=ROWS[:1], label=["ignored"])
    np.savez(tmp_path / "loose.npz", iq=ROWS[:2], label=["", "kept"])
    (tmp_path / ".cache" / "a.npy").touch()
    pulses = list(read_labelled(tmp_path, sample_rate_hz=RATE_HZ))
    assert [pulse.label for pulse in pulses] == ["chirp", "chirp", "", "kept", "", "weak"]
    np.testing.assert_array_equal(pulses[-1].iq, IQ[:1_000])


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        jnp.asarray(ROWS),
        ROWS.tolist(),
        PAIRS[:300].reshape(3, 100, 2),
        [ROWS[0], Pulse(ROWS[1], RATE_HZ), pd.DataFrame({"q": ROWS[2].imag, "I": ROWS[2].real})],
    ],
)
def test_arrays_frames_and_pulses_are_taken_as_they_are(data):
    pulses = list(as_pulses(data, sample_rate_hz=RATE_HZ))
    np.testing.assert_array_equal([pulse.iq for pulse in pulses], ROWS)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (IQ[:5], "at least 32"),
        (np.zeros(2**17 + 1), "find_pulses"),
        (np.zeros((4, 50, 3)), "shape"),
        (np.full(50, np.nan), "NaN"),
        (Pulse(np.zeros((2, 50)), RATE_HZ), "shape"),
        (pd.DataFrame({"toa": [1]}), "I and Q"),
        (None, "path or an array"),
    ],
)
def test_bad_arrays_are_refused(data, message):
    with pytest.raises(UserError, match=message):
        list(as_pulses(data, sample_rate_hz=RATE_HZ))


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", lambda path: None, "does not exist"),
        ("a.bin", IQ.tofile, "--datatype"),
        ("a.npz", lambda path: np.savez(path, pdw=np.ones((4, 50, 3))), "trisl pdw"),
        ("a.csv", lambda path: path.write_text("toa,rf\n1,2\n"), "trisl pdw"),
        ("a.csv", lambda path: path.write_text("I,Q\n,\n#DIV/0!,2\n"), "#DIV/0!"),
        ("a.txt", lambda path: np.savetxt(path, PAIRS), "2 unnamed columns"),
        ("a.npz", lambda path: np.savez(path, a=IQ, b=IQ), "the name `iq`"),
        ("a.npz", lambda path: np.savez(path, iq=ROWS, label=["a"]), "one label a pulse"),
        ("a.npz", lambda path: np.savez(path, iq=ROWS[:0]), "shape"),
        ("a.npz", lambda path: np.savez(path, iq=ROWS * np.nan), "NaN"),
        ("a.npz", lambda path: np.savez(path, iq=ROWS, sample_rate=[1, 2]), "one number"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), "pickles are never loaded"),
        ("a.sigmf-data", IQ.tofile, "a.sigmf-meta beside it"),
        ("a.sigmf-meta", lambda path: save_sigmf(path, info={"sha512": "0"}), "checksum"),
        ("a.sigmf-meta", lambda path: save_sigmf(path, info={"datatype": "c12"}), "datatype"),
    ],
)
def test_bad_files_are_refused_by_name(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        list(read_pulses(tmp_path / name, sample_rate_hz=RATE_HZ))


@pytest.mark.parametrize("name", ["a.npz", "v5.mat", "a.sigmf.gz", "a.sigmf.zip"])
def test_what_a_container_claims_is_limited(tmp_path, monkeypatch, name):
    CONTAINERS[name](tmp_path / name)
    monkeypatch.setattr(files, "MAX_ARRAY_BYTES", 10_000)
    with pytest.raises(UserError, match="unpacks to"):
        list(read_pulses(tmp_path / name))


def test_a_small_hdf5_file_that_claims_terabytes_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("iq", (10**12,), "c8", compression="gzip")
    with pytest.raises(UserError, match="unpacks to"):
        list(read_pulses(tmp_path / "a.h5"))


@pytest.mark.parametrize("name", ["a.cf32", "rows.npy", "a.csv", "a.wav", "a.sigmf-meta"])
@given(position=st.integers(0, 150), damage=st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_pulses_or_a_message(tmp_path_factory, name, position, damage):
    CONTAINERS[name](path := tmp_path_factory.mktemp("damaged") / name)
    with path.open("r+b") as stream:
        stream.seek(position)
        stream.write(damage)
    with contextlib.suppress(UserError):
        assert all(np.isfinite(p.iq).all() for p in read_pulses(path, sample_rate_hz=RATE_HZ))
