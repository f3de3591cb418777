import json
import tarfile
import zipfile

import numpy as np
import pytest
import sigmf

from lpi.io.readers import read_labelled, read_pulses
from lpi.io.sigmf_files import open_sigmf
from lpi.io.writers import write_annotations
from trisl_jax.errors import UserError

RATE_HZ = 1e6
IQ = np.random.default_rng(0).normal(size=16_000).astype(np.float32).view(np.complex64)
WHOLE = [{"sample_start": 0, "sample_count": 8_000, "label": "a"}]


def save(path, captures=({},), annotations=WHOLE, data=IQ, **info):
    """Keys are given without `core:`."""

    def core(fields):
        return {f"core:{key}": value for key, value in fields.items()}

    path.with_name(info.get("dataset", f"{path.name}.sigmf-data")).write_bytes(bytes(data))
    metadata = {
        "global": core({"datatype": "cf32_le", "sample_rate": RATE_HZ, "version": "1.2.0"} | info),
        "captures": [core({"sample_start": 0} | capture) for capture in captures],
        "annotations": list(map(core, annotations)),
    }
    path.with_suffix(".sigmf-meta").write_text(json.dumps(metadata))
    return path.with_suffix(".sigmf-meta")


def runs(path):
    (source,) = open_sigmf(path, None)
    np.testing.assert_array_equal(np.hstack([r.read(0, r.length) for r in source.recordings]), IQ)
    return [(run.offset, run.length) for run in source.recordings]


def spans(path):
    return [(pulse.offset, len(pulse.iq)) for pulse in read_labelled(path)]


def at(seconds):
    return {"datetime": f"2024-05-01T12:00:{seconds}Z"}


@pytest.mark.parametrize(
    ("first", "second", "lost"),
    [
        ({"global_index": 0}, {"global_index": 4_800}, 500),
        ({"global_index": 10**12}, {"global_index": 10**12 + 4_301}, 1),
        ({}, {"global_index": 4_800}, 500),
        ({"global_index": 700}, {}, 0),
        ({"global_index": 700}, {"global_index": 0}, 0),
        (at("00"), at("00.004800"), 500),
        (at("00.000000100"), at("00.004300400"), 0),
        (at("00"), at("01"), 10**6 - 4_300),
        (at("00.000"), at("00.005"), 0),
        (at("00"), {"datetime": "noon"}, 0),
        (at("00") | {"global_index": 0}, at("00.004900") | {"global_index": 4_800}, 500),
    ],
)
def test_lost_samples_are_counted(tmp_path, first, second, lost):
    path = save(tmp_path / "a", [first, {"sample_start": 4_300} | second])
    assert runs(path) == ([(0, 4_300), (4_300 + lost, 3_700)] if lost else [(0, 8_000)])


def test_gaps_add_up_and_results_go_back_to_the_stored_samples(tmp_path):
    data = IQ.copy()
    data[6_000:6_500] += 20 * np.exp(1j * np.cumsum(np.linspace(0.3, 1.5, 500)))
    captures = [
        at("00"),
        {"sample_start": 1_000} | at("00.002000"),
        {"sample_start": 2_000},
        {"sample_start": 3_000} | at("00.103000"),
    ]
    path = save(
        tmp_path / "a", captures, [{"sample_start": 6_000, "label": "a"}], data.astype("c8")
    )
    (pulse,) = read_pulses(path)
    assert pulse.offset / pulse.sample_rate_hz == pytest.approx(0.106, abs=2e-4)
    assert spans(path) == [(106_000, 2_000)]
    record = {"label": "LFM", "start_s": 0.106, "width_s": 5e-4}
    write_annotations(found := tmp_path / "found.sigmf-meta", path, [record])
    (written,) = json.loads(found.read_text())["annotations"]
    assert (written["core:sample_start"], written["core:sample_count"]) == (6_000, 500)
    assert spans(found) == [(106_000, 500)]


def test_an_annotation_with_no_count_ends_with_its_capture(tmp_path):
    annotations = [{"sample_start": start, "label": "a"} for start in (1_000, 3_000)]
    path = save(tmp_path / "a", [{}, {"sample_start": 3_000}], annotations)
    assert spans(path) == [(1_000, 2_000), (3_000, 5_000)]


def test_an_annotation_across_a_retuning_gives_both_sides(tmp_path):
    path = save(tmp_path / "a", [{}, {"sample_start": 3_000, "frequency": 1e9}])
    assert spans(path) == [(0, 3_000), (3_000, 5_000)]


@pytest.mark.parametrize(("datatype", "zero_hz"), [("cf32", 9e9), ("cf32", 0), ("rf32", 9e9)])
def test_frequency_edges_part_two_signals_at_one_time(tmp_path, datatype, zero_hz):
    tones = {100e3: 1, 300e3: 10}
    data = sum(
        size * np.exp(2j * np.pi * hz * np.arange(8_000) / RATE_HZ) for hz, size in tones.items()
    )
    annotations = [
        {"sample_start": 2_000, "sample_count": 4_000, "label": "CW"}
        | {"freq_lower_edge": zero_hz + hz - 30e3, "freq_upper_edge": zero_hz + hz + 50e3}
        for hz in tones
    ]
    data = data.astype("c8") if datatype == "cf32" else data.real.astype("f4")
    path = save(tmp_path / "a", [{"frequency": 9e9}], annotations, data, datatype=f"{datatype}_le")
    for pulse, (hz, size) in zip(read_labelled(path), tones.items(), strict=True):
        np.testing.assert_allclose(np.abs(pulse.iq), size, rtol=1e-3)
        step = np.angle(np.vdot(pulse.iq[:-1], pulse.iq[1:])) / (2 * np.pi)
        assert pulse.tuned_hz + step * pulse.sample_rate_hz == pytest.approx(9e9 + hz, abs=1)
        times = np.array([pulse.offset, len(pulse.iq)]) / pulse.sample_rate_hz
        assert times == pytest.approx([2e-3, 4e-3], abs=1 / pulse.sample_rate_hz)


def test_a_capture_or_an_annotation_past_the_end(tmp_path, caplog):
    captures = [{"header_bytes": 4}, {"sample_start": 9_000, "header_bytes": 4, "frequency": 1e9}]
    annotations = [
        {"sample_start": start, "sample_count": 1_001, "label": "a"} for start in (7_000, 9_000)
    ]
    path = save(tmp_path / "a", captures, annotations, b"head" + bytes(IQ))
    assert (runs(path), spans(path)) == ([(0, 8_000)], [(7_000, 1_000)])
    assert "1 captures beyond" in caplog.text
    assert "1 cut, and 1 passed over" in caplog.text


@pytest.mark.parametrize(
    ("offset", "of_captures", "of_annotations"),
    [(100, 100, 100), (100, 0, 100), (10**6, 10**6, 10**6), (10**6, 0, 10**6), (10**6, 0, 0)],
)
def test_indices_with_or_without_the_offset(tmp_path, offset, of_captures, of_annotations):
    captures = [{"sample_start": of_captures + start, "frequency": start} for start in (0, 3_000)]
    annotations = [{"sample_start": of_annotations + 500, "sample_count": 100, "label": "a"}]
    path = save(tmp_path / "a", captures, annotations, offset=offset)
    assert (runs(path), spans(path)) == ([(0, 3_000), (3_000, 5_000)], [(500, 100)])


def test_only_an_extension_that_is_needed_is_refused(tmp_path):
    extension = {"name": "scrambled", "version": "1.0.0", "optional": True}
    assert runs(save(tmp_path / "a", extensions=[extension])) == [(0, 8_000)]
    with pytest.raises(UserError, match=r"b\.sigmf-meta needs the SigMF extension scrambled"):
        runs(save(tmp_path / "b", extensions=[extension | {"optional": False}]))


@pytest.mark.parametrize("dataset", ["b.dat", "a.cf32", "b.sigmf-data"])
def test_a_folder_gives_a_named_dataset_once(tmp_path, dataset):
    path = save(tmp_path / "a", dataset=dataset)
    write_annotations(tmp_path / "found.sigmf-meta", path, [])
    assert spans(tmp_path) == [(0, 8_000)]


def save_two(folder):
    return [save(folder / "a"), save(folder / "b", data=IQ[:5_000], sample_rate=2e6)]


def assert_both_are_read(path, channels=(0, 1)):
    pulses = list(read_labelled(path))
    assert [(len(p.iq), p.sample_rate_hz) for p in pulses] == [(8_000, 1e6), (5_000, 2e6)]
    assert tuple(pulse.channel for pulse in pulses) == channels
    assert len({pulse.recording for pulse in pulses}) == 2


def test_a_collection_gives_each_recording_and_its_folder_gives_each_once(tmp_path):
    names = [path.name for path in save_two(tmp_path)]
    sigmf.SigMFCollection(names, base_path=tmp_path).tofile(path := tmp_path / "c.sigmf-collection")
    assert_both_are_read(path)
    assert_both_are_read(tmp_path, channels=(0, 0))
    with pytest.raises(UserError, match="several recordings"):
        write_annotations(tmp_path / "found.sigmf-meta", path, [])
    (tmp_path / "b.sigmf-meta").unlink()
    with pytest.raises(UserError, match=r"b\.sigmf-meta, which is missing"):
        spans(path)


@pytest.mark.parametrize("name", ["c.sigmf", "c.sigmf.gz", "c.sigmf.zip"])
def test_an_archive_gives_each_recording_despite_macos(tmp_path, name):
    save_two(tmp_path)
    for twin in ("._a.sigmf-meta", "._a.sigmf-data"):
        (tmp_path / twin).write_bytes(b"\0\5\26\7")
    files, path = sorted(tmp_path.iterdir()), tmp_path / name
    is_zip, mode = path.suffix == ".zip", "w:gz" if path.suffix == ".gz" else "w"
    with zipfile.ZipFile(path, mode) if is_zip else tarfile.open(path, mode) as archive:
        for file in files:
            (archive.write if is_zip else archive.add)(file, f"./c/{file.name}")
    assert_both_are_read(path)


@pytest.mark.parametrize("output", ["found.sigmf-meta", "elsewhere/found.sigmf-meta"])
def test_header_bytes_are_written_only_with_a_dataset(tmp_path, output):
    data = b"head" + bytes(IQ) + b"end"
    path = save(tmp_path / "a", [{"header_bytes": 4}], data=data, dataset="a.dat", trailing_bytes=3)
    write_annotations(tmp_path / output, path, [])
    text, is_beside = (tmp_path / output).read_text(), "/" not in output
    found = [key in text for key in ("core:dataset", "header_bytes", "trailing_bytes")]
    assert (found, "core:metadata_only" in text) == ([is_beside] * 3, not is_beside)


def test_results_are_not_paired_with_other_samples(tmp_path):
    (tmp_path / "found.sigmf-data").write_text("mine")
    with pytest.raises(UserError, match="would be paired"):
        write_annotations(tmp_path / "found.sigmf-meta", save(tmp_path / "a"), [])
