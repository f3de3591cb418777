import contextlib

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from trisl_jax.errors import UserError
from trisl_jax.pdw.io import cells, sheets
from trisl_jax.pdw.io.modes import read_modes
from trisl_jax.pdw.io.readers import read_trains

HEADER = "toa_us,rf_mhz,pw_us\n"
BODY = "0.5,9200,3\n410.5,9280,3\n880.75,9350,2.5\n"
CLEAN = HEADER + BODY
EXPECTED = [[410, 9200, 3], [470.25, 9280, 3], [470.25, 9350, 2.5]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "capture.dat"

    def read(text, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_trains(path, **options)

    return read


TWINS = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "  TOA (us)  RF (MHz)  PW (us)\n" + BODY.replace(",", "    "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "title": "TOA RF PW capture\n" + CLEAN.replace(",", " "),
    "settings": "Frequency,9200\nGain,10\n\n" + CLEAN,
    "decimal commas": "Bench 3;;\n;;\n" + CLEAN.replace(",", ";").replace(".", ",") + ";;\n",
    "thousands": HEADER + '0.5,"9,200",3\n410.5,"9,280",3\n880.75,"9,350",2.5\n',
    "row of units": "TOA,RF,PW\nµs,MHz,µs\n" + BODY,
    "trailing separator": HEADER + BODY.replace("\n", ",\n"),
    "epoch seconds": "TOA (s),rf_mhz,pw_us\n1790000000.0000005,9200,3\n"
    "1790000000.0004105,9280,3\n1790000000.00088075,9350,2.5\n",
}


@pytest.mark.parametrize("name", TWINS)
def test_a_file_as_saved_equals_its_clean_twin(read, name):
    (train,) = read(TWINS[name])
    assert_allclose(train.pdw, EXPECTED, rtol=1e-12)
    assert (train.units, train.left_out) == (("us", "MHz", "us"), 0)


def test_bad_rows_are_counted(read):
    (train,) = read(HEADER + "NaN,n/a,#DIV/0!\n" + BODY + "\n0.5,9200,3\nTotal,27830,8.5\n")
    assert_allclose(train.pdw, EXPECTED)
    assert train.left_out == 4


def test_epoch_nanoseconds_stay_exact_beside_a_missing_cell(read):
    (train,) = read("toa_ns\n1790000000000000001\nNaN\n1790000000000001002\n")
    assert train.pdw[0, 0] == 1.001


@pytest.mark.parametrize("body", ["0.5\n1.25\n", "0,5\n1,25\n"])
def test_a_lone_column(read, body):
    (train,) = read("Time of Arrival (ms)\n" + body)
    assert train.pdw[0, 0] == 750


def test_a_label_is_not_taken_for_a_header(read):
    trains = read("0,scan\n4,scan\n9,track\n11,track\n", columns={"toa": "0", "label": "1"})
    assert [(train.label, train.pdw[0, 0]) for train in trains] == [("scan", 4), ("track", 2)]


def test_no_header(read):
    with pytest.raises(UserError, match=r"first row is: 0\.5, 9200, 3\. .*--columns=toa=0"):
        read(BODY)
    (train,) = read("Bench\n" + BODY, columns={"toa": "0", "rf": "1", "pw": "2"})
    assert_allclose(train.pdw, EXPECTED)
    assert train.units == (None, None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no rows of numbers"),
        (CLEAN + "1300,92", "cut short"),
        (CLEAN + "about 9,1,1\n", "line 5 has 'about 9' in column 'toa_us'"),
        (CLEAN + CLEAN, "line 5 has 'toa_us'"),
        (CLEAN + "1300,5,9200,3\n", "line 5 does not have the 3 cells"),
        (CLEAN + "1300,5,9200,3,5\n", "line 5 does not have the 3 cells"),
        (HEADER + "0,5,9200,3,5\n", "line 2 does not have the 3 cells"),
        (CLEAN.replace(",", " ") + "1300 3\n", "line 5 does not have the 3 cells"),
        ("toa\trf\n1,250\t9\n2,500\t9\n", "line 2 has '1,250'.*decimals or thousands"),
        (CLEAN.encode("utf-16"), "not UTF-8 text.*--encoding"),
    ],
)
def test_mistakes(read, text, message):
    with pytest.raises(UserError, match=f"capture.dat.*{message}"):
        read(text)


def test_text_beyond_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_TEXT_BYTES", 10)
    with pytest.raises(UserError, match="the limit is"):
        read(CLEAN)


def test_a_workbook_has_one_sheet_of_pulses(tmp_path):
    table = pd.DataFrame({"TOA (us)": [0.5, 2.0], "RF": [9, 8]})
    for name, sheet_names in [("one.xlsx", ["A"]), ("two.xlsx", ["A", "B"])]:
        with pd.ExcelWriter(tmp_path / name) as book:
            pd.DataFrame({"gain": [10]}).to_excel(book, sheet_name="Notes")
            for sheet in sheet_names:
                table.to_excel(book, sheet_name=sheet, startrow=2)
    assert_allclose(read_trains(tmp_path / "one.xlsx")[0].pdw[:, :2], [[1.5, 9], [1.5, 8]])
    with pytest.raises(UserError, match="'A', 'B' could each"):
        read_trains(tmp_path / "two.xlsx")


@given(st.integers(0, len(CLEAN)), st.text('01.,; \t\n"e-x#', max_size=6))
def test_damaged_text_gives_a_message_or_positive_pris(read, position, junk):
    with contextlib.suppress(UserError):
        for train in read(CLEAN[:position] + junk + CLEAN[position:]):
            assert len(train.pdw) == 1 or (train.pdw[:, 0] > 0).all()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8"])
def test_text_is_read_in_the_encoding_named(read, encoding):
    text = "\ufeff" * (encoding != "cp1252") + CLEAN.replace("toa_us", "TOA (µs)")
    (train,) = read(text.encode(encoding), encoding=encoding)
    assert_allclose(train.pdw, EXPECTED)
    assert train.units[0] == "us"


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(read, encoding):
    with pytest.raises(UserError, match=f"--encoding={encoding} is not a known text encoding"):
        read(CLEAN, encoding=encoding)


def test_a_table_of_modes_takes_an_encoding(tmp_path):
    (tmp_path / "m.csv").write_text("name;pri;rf;pw\nVeille é;stagger;jitter;constant\n", "cp1252")
    assert list(read_modes(tmp_path / "m.csv", encoding="cp1252")) == ["Veille é"]
    with pytest.raises(UserError, match=r"not UTF-8 text.*--encoding"):
        read_modes(tmp_path / "m.csv")


def test_a_table_of_several_runs_of_rows_is_read_as_one(read, monkeypatch):
    for module in (cells, sheets):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 2)
    assert_allclose(read(CLEAN)[0].pdw, EXPECTED)
    # Only the last run shows that the point marks thousands.
    (train,) = read("toa_us;pw_us\n0;3\n1.000;3\n2.000;3\n3.000;3\n4.000;2,5\n")
    assert_allclose(train.pdw[:, 0], 1000)
    for row, cause in (("1200,9200,3,7,7", "line 6 does not have"), ("1200,x,3", "line 6 has 'x'")):
        with pytest.raises(UserError, match=cause):
            read(CLEAN + "1000,9200,3\n" + row + "\n")


@pytest.mark.parametrize("start", [2 * 10**9, 10**14, 17 * 10**17])
def test_large_whole_times_lose_no_digit(read, start):
    (train,) = read("toa_ns\n" + "".join(f"{start + step}\n" for step in (1, 1002, 2005)))
    assert_allclose(train.pdw[:2, 0], [1.001, 1.003], rtol=1e-7)
