import json
import re

import numpy as np
import pandas as pd
import pytest
import sigmf
from hypothesis import given
from hypothesis import strategies as st

from lpi.io.readers import read_labelled, read_pulses
from lpi.io.writers import write_annotations, write_pdw_table, write_pulses
from trisl_jax.errors import UserError

IQ = np.random.default_rng(0).normal(size=8_000).astype(np.float32).view(np.complex64)
ROWS = IQ.reshape(4, 1_000)
RECORD = {
    "label": "LFM",
    "closest": "LFM",
    "confidence": 0.9,
    "start_s": 2e-3,
    "width_s": 5e-4,
    "center_hz": 9.4e9,
    "bandwidth_hz": 2e5,
    "channel": 0,
}
EARLIER = RECORD | {"label": "=CW", "start_s": 1e-3}


@pytest.mark.parametrize("name", ["a.npz", "a.sigmf-meta"])
@given(
    labels=st.lists(st.sampled_from(["", "LFM", "FSK/LFM", "é"]), min_size=1, max_size=4),
    samples=st.integers(32, 1_000),
    is_real=st.booleans(),
)
def test_pulses_read_back_as_written(tmp_path_factory, name, labels, samples, is_real):
    rows = (ROWS.real if is_real else ROWS)[: len(labels), :samples]
    write_pulses(path := tmp_path_factory.mktemp("batch") / name, rows, 2e8, labels)
    for read in (read_labelled, read_pulses):
        pulses = list(read(path))
        np.testing.assert_array_equal([pulse.iq for pulse in pulses], rows, strict=True)
        assert [pulse.label for pulse in pulses] == labels
        assert {(pulse.sample_rate_hz, pulse.recording) for pulse in pulses} == {(2e8, "")}


@pytest.mark.parametrize("source", ["a.cf32", "a.sigmf-meta"])
def test_annotations_point_at_the_source_samples(tmp_path, caplog, source):
    IQ.tofile(tmp_path / "a.cf32")
    write_pulses(tmp_path / "a.sigmf-meta", ROWS, 1e6, [""] * 4)
    path = tmp_path / "found.sigmf-meta"
    write_annotations(path, tmp_path / source, [RECORD, EARLIER], sample_rate_hz=1e6)

    first, second = read_labelled(path)
    if source == "a.sigmf-meta":
        assert "core:dataset" not in json.loads(path.read_text())["global"]
        (tmp_path / "found.sigmf-data").symlink_to("a.sigmf-data")
    assert re.search(r"IQEngine, link .*a\.(cf32|sigmf-data) to .*found.sigmf-data", caplog.text)
    written = sigmf.fromfile(path)
    written.validate()
    np.testing.assert_array_equal(written.read_samples(), IQ)
    assert written.get_annotations()[1]["core:freq_lower_edge"] == 9.4e9 - 1e5
    assert (first.label, second.label, second.recording) == ("=CW", "LFM", str(path))
    np.testing.assert_array_equal(second.iq, IQ[2_000:2_500])


def test_annotations_of_other_containers_are_metadata_only(tmp_path):
    np.savez(tmp_path / "a.npz", iq=IQ, sample_rate=1e6)
    write_annotations(tmp_path / "a.sigmf-meta", tmp_path / "a.npz", [RECORD])
    written = sigmf.fromfile(tmp_path / "a.sigmf-meta")
    written.validate()
    assert written.get_global_field("core:metadata_only")
    assert written.get_annotations()[0]["core:sample_start"] == 2_000


def test_a_batch_has_no_timeline_to_annotate(tmp_path):
    write_pulses(tmp_path / "a.npz", ROWS, 1e6, [""] * 4)
    with pytest.raises(UserError, match="no timeline"):
        write_annotations(tmp_path / "a.sigmf-meta", tmp_path / "a.npz", [RECORD])


def test_a_pdw_table_is_in_time_order_and_holds_no_formula(tmp_path):
    write_pdw_table(tmp_path / "a.csv", [RECORD, EARLIER])
    assert pd.read_csv(tmp_path / "a.csv").to_dict("list") == {
        "toa_us": [1_000, 2_000],
        "rf_mhz": [9_400, 9_400],
        "pw_us": [500, 500],
        "waveform": ["'=CW", "LFM"],
    }


def test_a_pdw_table_leaves_out_baseband_rf_and_keeps_channels_apart(tmp_path):
    write_pdw_table(tmp_path / "a.csv", [RECORD, EARLIER | {"center_hz": -1e5, "channel": 1}])
    assert list(pd.read_csv(tmp_path / "a.csv")) == ["toa_us", "pw_us", "waveform", "sensor"]


def test_a_pdw_table_has_no_continuous_signal_and_an_empty_cell_for_no_centre(tmp_path):
    carrier = RECORD | {"continuous": True, "center_hz": -1e5}
    pair = EARLIER | {"center_hz": None, "overlapping": [RECORD]}
    write_pdw_table(tmp_path / "a.csv", [carrier, pair])
    assert (tmp_path / "a.csv").read_text().split() == [
        "toa_us,rf_mhz,pw_us,waveform",
        "1000.0,,500.0,'=CW",
        "2000.0,9400.0,500.0,LFM",
    ]


def test_annotations_carry_the_fit_and_both_edges_or_neither(tmp_path):
    IQ.tofile(tmp_path / "a.cf32")
    code = {"chips": 3, "code": [0, 0, 1], "mirrored": False, "period_s": 1e-4, "fit": 0.97}
    records = [RECORD | code, EARLIER | {"bandwidth_hz": None, "tones_hz": None}]
    write_annotations(tmp_path / "b.sigmf-meta", tmp_path / "a.cf32", records, sample_rate_hz=1e6)
    weak, coded = json.loads((tmp_path / "b.sigmf-meta").read_text())["annotations"]
    assert {name: coded[f"trisl:{name}"] for name in code} == code
    assert (coded["core:freq_lower_edge"], coded["core:freq_upper_edge"]) == (9.3999e9, 9.4001e9)
    assert not {"core:freq_lower_edge", "core:freq_upper_edge", "trisl:tones_hz"} & set(weak)
    assert weak["trisl:center_hz"] == 9.4e9


@pytest.mark.parametrize("existing", ["a.sigmf-meta", "a.sigmf-data"])
def test_half_of_a_pair_is_never_replaced(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        write_pulses(tmp_path / "a.sigmf-meta", ROWS, 1e6, [""] * 4)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
