import pytest

from trisl_jax._host.folders import labelled_files
from trisl_jax.errors import UserError


def test_top_folders_label_their_files_in_sorted_order(tmp_path):
    labels = {"b/2.csv": "b", "b/day/1.csv": "b", "loose.csv": None, "unlabeled/1.csv": ""}
    for name in [*reversed(labels), ".git/config", "b/.DS_Store"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert labelled_files(tmp_path) == [(tmp_path / name, label) for name, label in labels.items()]
    assert labelled_files(tmp_path / "b/2.csv") == [(tmp_path / "b/2.csv", None)]


@pytest.mark.parametrize(("name", "message"), [(".", "holds no files"), ("a", "does not exist")])
def test_an_empty_or_missing_folder_is_refused(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        labelled_files(tmp_path / name)
