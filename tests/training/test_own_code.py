import sys
from pathlib import Path

import pytest

from trisl_jax import configs
from trisl_jax.training import own_code

FILES = {
    "mine.py": """
import flax.linen as nn
from trisl_jax import configs
GAIN = 2

def loss(branches):
    from helpers.sums import total
    return GAIN * total(branches)

def get_config():
    config = configs.load("pdw", "paper", {"network.encoder": "nets.py:Net"})
    config.losses.mine = {"fn": loss}
    config.views.mine = {"fn": "lpi.py:view"}
    return config
""",
    "helpers/sums.py": "from . import constants\ndef total(b): return constants.SHIFT\nPOWER = 2",
    "helpers/constants.py": "SHIFT = 2",
    "nets.py": "import flax.linen as nn\nW = 2\nclass Net(nn.Module):\n def __call__(s, x): W",
    "lpi.py": "SCALE = 2\ndef view(key, x): return SCALE * x",
    "unrelated.py": "NOTHING = 2",
}


@pytest.mark.parametrize("edited", FILES)
def test_a_constant_in_any_file_that_a_users_code_reaches_counts(tmp_path, monkeypatch, edited):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("helpers").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)

    def fingerprint():
        return own_code.fingerprint(configs.load("pdw", "mine.py").to_dict())

    before = fingerprint()
    assert fingerprint() == before
    Path(edited).write_text(FILES[edited].replace("= 2", "= 3"))
    assert (fingerprint() == before) == (edited == "unrelated.py")


def test_the_librarys_own_recipes_have_no_code_of_a_users():
    for track in ("pdw", "lpi"):
        for name in configs.names(track):
            assert own_code.fingerprint(configs.load(track, name).to_dict()) == []
