"""Run as a script, this file trains in a process that kills itself at a chosen moment."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trisl_jax.errors import UserError
from trisl_jax.launch import commands, main
from trisl_jax.models.recogniser import training_claim
from trisl_jax.training import build_trainer, initial_state, loop


class Line(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        return {"logits": nn.Dense(2)(x)}


def jitter(key, x):
    return x + 0.1 * jax.random.normal(key, x.shape)


def blows_up(branches):
    return jnp.where(branches["noisy"]["progress"] > 0.6, jnp.inf, 0.0)


def batches(step):
    x = np.random.default_rng(step).normal(size=(8, 3)).astype(np.float32)
    return {"labelled": {"x": x, "label": (x[:, 0] > 0).astype(int)}}


CONFIG = {
    "seed": 0,
    "steps": 22,
    "precision": "float32",
    "tensorboard": False,
    "log_every": 3,
    "checkpoint_every": 5,
    "views": {"noisy": {"fn": jitter, "stream": "labelled"}},
    "losses": {"fit": {"fn": "trisl_jax.training.terms:cross_entropy", "on": "noisy"}},
    "optimiser": {
        "name": "adamw",
        "learning_rate": 0.2,
        "weight_decay": 0.01,
        "warmup": 0.1,
        "decay": "linear",
        "final": 0.1,
    },
}


def train_network(network, batches, config, workdir, **identity):
    trainer, claim = build_trainer(network, config), training_claim(workdir, config, **identity)
    options = {name: config[name] for name in ("log_every", "checkpoint_every", "tensorboard")}
    return loop.fit(trainer, lambda: initial_state(trainer, batches(0)), batches, claim, **options)


def logged(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def test_a_run_killed_again_and_again_ends_as_one_left_alone(tmp_path):
    alone = train_network(Line(), batches, CONFIG, tmp_path / "alone")
    # Before any checkpoint, between two, and while one is half written.
    for moment in ("4", "13", "saving"):
        child = subprocess.run([sys.executable, __file__, tmp_path / "killed", moment])
        assert child.returncode == -signal.SIGKILL
    resumed = train_network(Line(), batches, CONFIG, tmp_path / "killed")
    jax.tree.map(np.testing.assert_array_equal, resumed, alone)
    assert (lines := logged(tmp_path / "killed")) == logged(tmp_path / "alone")
    assert [line["step"] for line in lines] == [3, 6, 9, 12, 15, 18, 21, 22]
    assert lines[-1]["loss"] < lines[0]["loss"]


def test_tensorboard_gets_what_the_log_gets_and_is_no_part_of_the_runs_identity(tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    train_network(Line(), batches, CONFIG | {"tensorboard": True}, tmp_path)
    (file,) = (tmp_path / "tensorboard").iterdir()
    data, found = file.read_bytes(), []
    while data:  # A record is its length, a checksum, the event and another checksum.
        length = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        found += [(event.step, v.simple_value) for v in event.summary.value if v.tag == "loss"]
    assert found == [(line["step"], line["loss"]) for line in logged(tmp_path)]
    train_network(Line(), batches, CONFIG, tmp_path)


def test_only_simulated_data_may_differ_in_its_digest(tmp_path):
    short = CONFIG | {"steps": 2}
    for digest in ("on a CPU", "on a GPU"):
        train_network(Line(), batches, short, tmp_path, data=digest, simulated=True)
    with pytest.raises(UserError, match=r"different run.*data"):
        train_network(Line(), batches, short, tmp_path, data="a file")


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    config = CONFIG | {"losses": CONFIG["losses"] | {"mine": {"fn": blows_up}}}
    with pytest.raises(UserError, match=r"step 15.*mine.*step 10 is kept"):
        train_network(Line(), batches, config, tmp_path)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["10", "5"]
    assert logged(tmp_path)[-1]["step"] == 12


def test_a_workdir_that_holds_another_run_is_left_as_it_is(tmp_path):
    train_network(Line(), batches, CONFIG | {"steps": 2}, tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with pytest.raises(UserError, match=r"different run.*config\.seed"):
        train_network(Line(), batches, CONFIG | {"steps": 2, "seed": 1}, tmp_path)
    with pytest.raises(UserError, match=r"different run.*data"):
        train_network(Line(), batches, CONFIG | {"steps": 2}, tmp_path, data="other")
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_a_loss_that_cannot_run_claims_nothing(tmp_path):
    config = CONFIG | {"losses": {"fit": CONFIG["losses"]["fit"] | {"on": "nosy"}}}
    with pytest.raises(UserError, match="Name one of: noisy"):
        train_network(Line(), batches, config, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_users_own_files_are_not_overwritten(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        train_network(Line(), batches, CONFIG, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["metrics.jsonl"]


def test_how_often_a_run_logs_and_saves_is_no_part_of_its_identity(tmp_path):
    first = train_network(Line(), batches, CONFIG, tmp_path)
    again = train_network(
        Line(), batches, CONFIG | {"log_every": 1, "checkpoint_every": 2}, tmp_path
    )
    jax.tree.map(np.testing.assert_array_equal, first, again)


def test_a_second_copy_of_a_run_is_kept_out_while_the_first_goes_on(tmp_path):
    with training_claim(tmp_path, CONFIG).held(), pytest.raises(UserError, match="Another run"):
        train_network(Line(), batches, CONFIG, tmp_path)
    assert train_network(Line(), batches, CONFIG, tmp_path).step == 22


@pytest.mark.parametrize(
    ("moment", "status", "message"), [("interrupt", 130, "interrupted"), ("full", 1, "Free some")]
)
def test_trouble_during_a_checkpoint_gives_one_line_and_the_run_resumes(
    tmp_path, moment, status, message
):
    command = [sys.executable, __file__, tmp_path, moment]
    child = subprocess.run(command, capture_output=True, text=True)
    assert (child.returncode, child.stderr.count("\n")) == (status, 1), child.stderr
    assert message in child.stderr
    train_network(Line(), batches, CONFIG, tmp_path)
    assert [line["step"] for line in logged(tmp_path)] == [3, 6, 9, 12, 15, 18, 21, 22]


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    workdir, moment = Path(sys.argv[1]), sys.argv[2]

    def die():
        os.kill(os.getpid(), signal.SIGINT if moment == "interrupt" else signal.SIGKILL)

    def die_before_committing(event, arguments):
        if event == "os.rename" and "checkpoints" in str(arguments[0]):
            die()

    def train(call):
        train_network(Line(), lambda s: die() if str(s) == moment else batches(s), CONFIG, workdir)

    if moment in ("saving", "interrupt"):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(die_before_committing)
    if moment == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    commands.train, main.runtime.configure = train, lambda: None
    sys.exit(main.run(["pdw", "train", "--workdir=unused"]))
