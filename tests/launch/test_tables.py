from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from trisl_jax.launch.output import readable
from trisl_jax.launch.tables import WIDTH, print_table


def test_a_wide_table_goes_on_below_with_the_columns_that_name_its_rows(capsys):
    long = {"a": "a" * 60, "b": "b" * 60}
    print_table(
        [{"file": "f", "emitter": "0", **long}, {"file": "f", "emitter": "1", "a": "short"}]
    )
    first, second = (
        [line.split() for line in block.splitlines() if "─" not in line]
        for block in capsys.readouterr().out.split("\n\n")
    )
    assert first == [["file", "emitter", "a"], ["f", "0", long["a"]], ["f", "1", "short"]]
    assert second == [["file", "emitter", "b"], ["f", "0", long["b"]]]


def test_no_line_is_too_wide_and_no_letter_is_lost(capsys):
    @given(st.lists(st.lists(st.integers(0, 150), min_size=6, max_size=6), min_size=1, max_size=3))
    def check(lengths):
        print_table(
            [
                {"row": str(row)} | {str(k): "雷" * n for k, n in enumerate(own)}
                for row, own in enumerate(lengths)
            ]
        )
        out = capsys.readouterr().out
        assert max(map(cell_len, out.splitlines())) <= WIDTH
        assert out.count("雷") == sum(map(sum, lengths))

    check()


def test_rows_that_only_a_long_cell_tells_apart_are_numbered_and_it_stands_once(capsys):
    print_table([{"pulses": "9", "PRI": letter * 90, "RF": "r" * 90} for letter in "ab"])
    _, second = capsys.readouterr().out.split("\n\n")
    rows = [line.split() for line in second.splitlines() if "─" not in line]
    assert rows == [["#", "RF"], ["1", "r" * 90], ["2", "r" * 90]]


def test_a_segment_is_not_shown_with_its_whole_trains_pulses():
    train = {"file": "a.csv", "pulses": 900}
    assert readable([train])[0]["pulses"] == "900"
    rows = readable(
        [train | {"segments": [{"start": 0, "stop": 300}, {"start": 300, "stop": 900}]}]
    )
    assert [(row["start"], row.get("pulses")) for row in rows] == [("0", None), ("300", None)]
