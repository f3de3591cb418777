import io
import zipfile

import numpy as np
import pytest

from trisl_jax._host import files
from trisl_jax.errors import UserError


def test_a_failed_write_leaves_nothing(tmp_path):
    def write():
        with files.atomic_path(tmp_path / "a") as scratch:
            scratch.write_text("half")
            raise RuntimeError

    with pytest.raises(RuntimeError):
        write()
    assert not list(tmp_path.iterdir())


def test_a_file_is_never_overwritten(tmp_path):
    (tmp_path / "a.npz").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        files.write_npz(tmp_path / "a.npz", {"x": np.zeros(1)})
    assert (tmp_path / "a.npz").read_text() == "mine"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (PermissionError(), "a.h5 cannot be read.*rights"),
        (KeyError("global"), r"a.h5 is cut short.*\(no 'global'\)"),
        (OSError("first\nsecond"), r"\(first\)\. Copy"),
        (UserError("as it was"), "^as it was$"),
    ],
)
def test_a_parser_failure_names_its_cause(error, message):
    with pytest.raises(UserError, match=message), files.parsing("a.h5"):
        raise error


def test_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}], object))
    with pytest.raises(UserError, match="pickle"):
        files.read_npz(tmp_path / "a.npz")


def test_a_huge_claimed_size_is_refused_unread(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(UserError, match="limit"):
        files.read_npz(tmp_path / "a.npz")


def test_formulas_stay_text_and_numbers_stay_numbers():
    files.write_csv(stream := io.StringIO(), [{"=a": "=1+1", "b": -1.5}])
    assert stream.getvalue() == "'=a,b\n'=1+1,-1.5\n"
