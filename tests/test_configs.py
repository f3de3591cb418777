import pytest

from trisl_jax import configs
from trisl_jax.errors import UserError
from trisl_jax.training import settings


@pytest.mark.parametrize("track", ["pdw", "lpi"])
def test_every_recipe_loads_and_passes_its_checks(track):
    assert {"paper", "default"} <= set(configs.names(track))
    for name in configs.names(track):
        assert settings.resolve(configs.load(track, name), track)["seed"] == 0


def test_paper_has_the_published_values():
    config = configs.load("pdw", "paper")
    assert sorted(term.weight for term in config.losses.values()) == [0.3, 0.3, 1, 1]
    assert (config.views.strong.ratio, config.views.strong.probability) == (0.3, 0.2)
    assert (config.data.pulses, config.batch.unlabelled, config.temperature) == (4000, 100, 0.6)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("data.fixed", "False", False),
        ("data.fixed", "false", False),
        ("data.classes", "CW,BPSK/LFM", ("CW", "BPSK/LFM")),
        ("data.classes", "CW", ("CW",)),
        ("data.classes", "('CW', '4FSK')", ("CW", "4FSK")),
        ("data.snr_db", "-6", (-6.0,)),
        ("data.snr_db", "-6,0.5", (-6.0, 0.5)),
        ("svm.C", "3", 3.0),
        ("svm.kernel", "rbf", "rbf"),
    ],
)
def test_text_becomes_what_was_meant(key, text, value):
    assert configs.load("lpi", "paper", {key: text})[key] == value


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("stepz", "1", "Did you mean steps"),
        ("steps", "0.5", "cannot be"),
        ("steps", "True", "cannot be"),
        ("data.fixed", "no", "cannot be"),
        ("sweep.missing", "0,x", "cannot be"),
        ("data", "3", "a table"),
        ("steps", "0", "from 1 up"),
        ("sweep.missing", "0,30", "share"),
        ("batch.unlabelled", "0", "from 1 up"),
        ("temperature", "1e999", "finite"),
        ("masks.ratio", "30", "share"),
        ("views.strong.probability", "20", "share"),
        ("network.widths", "", "empty"),
    ],
)
def test_a_bad_override_is_refused(key, text, message):
    with pytest.raises(UserError, match=message):
        settings.resolve(configs.load("pdw", "paper", {key: text}), "pdw")


def test_derived_values_follow_and_can_be_set_alone():
    overrides = {"temperature": "0.1", "losses.tail.temperature": "2", "data.pulses": "64"}
    config = configs.load("pdw", "paper", overrides)
    assert (config.losses.supcon.temperature, config.losses.tail.temperature) == (0.1, 2)
    assert config.crop == config.sweep.pulses == 64


def test_a_typing_mistake_in_a_file_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from trisl_jax import configs\n"
        "def get_config():\n"
        "    config = configs.load('pdw')\n"
        "    config.optimiser.learning_rat = 1.0\n"
        "    return config\n"
    )
    with pytest.raises(UserError, match="learning_rat"):
        configs.load("pdw", str(tmp_path / "mine.py"))


def test_what_a_file_leaves_out_keeps_the_recipes_value(tmp_path):
    (tmp_path / "old.py").write_text(
        "from trisl_jax import configs\n"
        "def get_config():\n"
        "    config = configs.load('pdw', 'paper')\n"
        "    config.network = {'widths': (8, 16), 'projection': 64}\n"
        "    return config\n"
    )
    new = configs.load("pdw", "paper", {"network.widths": (8, 16), "network.projection": 64})
    assert configs.load("pdw", str(tmp_path / "old.py")).to_dict() == new.to_dict()
