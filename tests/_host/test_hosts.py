"""Two processes of two CPU devices each, on loopback, beside one process."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from trisl_jax import configs, pdw
from trisl_jax._host import hosts
from trisl_jax.training.journal import read_metrics

SMALL = {
    "steps": 40,
    "log_every": 1,
    "checkpoint_every": 5,
    "data.pulses": 48,
    "crop": 32,
    "data.labelled": 4,
    "data.unlabelled": 3,
    "batch.labelled": 8,
    "batch.unlabelled": 7,
    "network.widths": "4,8",
    "sweep.per_class": 7,
}
FLAGS = ["--config=paper", *(f"--config.{key}={value}" for key, value in SMALL.items())]


def launch(*arguments, devices=2):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    command = [sys.executable, "-m", "trisl_jax.launch", "pdw", *arguments, "--noreport"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, text=True, **pipes)


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """Starts a command on two hosts. Each has its own workdir, as without a shared disk."""
    monkeypatch.chdir(tmp_path)
    started = []

    def start(*arguments):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"--coordinator_address=127.0.0.1:{probe.getsockname()[1]}"
        for host, workdir in enumerate(("two", "unused")):
            own = ["--num_processes=2", f"--process_id={host}", f"--workdir={workdir}"]
            started.append(launch(*arguments, address, *own))
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def losses(workdir):
    return [line["loss"] for line in read_metrics(workdir)]


def kill_after(processes, step):
    """Kills the second host in mid-run, and then the first, as a scheduler would."""
    while len(losses("two")) < step:
        assert all(process.poll() is None for process in processes), processes[0].communicate()
        time.sleep(0.002)
    for process in reversed(processes):
        process.kill()
        process.wait()
    assert len(losses("two")) < SMALL["steps"]


@pytest.mark.thorough
def test_two_hosts_match_one_through_a_kill_and_a_resume(pair):
    alone = pdw.sweep_recipe(configs.load("pdw", "paper", SMALL), "one")
    kill_after(pair("sweep", *FLAGS), 7)
    (first, errors), (second, _) = (process.communicate() for process in pair("sweep", *FLAGS))
    assert "accuracy" in first, errors
    assert (second, Path("unused").exists()) == ("", False)
    assert [line["step"] for line in read_metrics("two")] == list(range(1, 41))
    np.testing.assert_allclose(losses("two"), losses("one"), rtol=2e-3)
    table = np.genfromtxt("two/sweep.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["accuracy"], [c.right.mean() for c in alone.cells], atol=0.05)


@pytest.mark.thorough
def test_files_shared_by_two_hosts_and_four_devices_resume_on_one(pair):
    config = configs.load("pdw", "paper", SMALL | {"simulate.labelled": 3})
    for number, train in enumerate(pdw.simulate(config)):
        pdw.write_trains(f"data/{train.label}/{number}.npz", train.pdw[None], [""])
    flags = [flag for flag in FLAGS if not flag.startswith("--config.data")] + ["--data=data"]
    own = {key: value for key, value in SMALL.items() if not key.startswith("data")}
    pdw.train(configs.load("pdw", "paper", own), "one", "data")
    kill_after(pair("train", *flags), 7)
    out, errors = launch("train", *flags, "--workdir=two", devices=1).communicate()
    assert "Saved a model" in out, errors
    np.testing.assert_allclose(losses("two"), losses("one"), rtol=2e-3)
    assert json.loads(Path("two/model.json").read_text())["classes"] == list(config.data.modes)

    # Only the second host reads the last file, and both must stop.
    Path("data/MODE6/z.npz").write_text("not an archive")
    for process in pair("train", *flags):
        assert "z.npz is not a readable" in process.communicate()[1]
        assert process.returncode == 1


@pytest.mark.parametrize("count", [0, 1, 7])
def test_the_shares_end_to_end_are_the_whole(monkeypatch, count):
    monkeypatch.setattr("jax.process_count", lambda: 3)
    shares = []
    for host in range(3):
        monkeypatch.setattr("jax.process_index", lambda host=host: host)
        shares.append(hosts.share(list(range(count))))
        with hosts.alone():
            assert hosts.share(range(count)) == range(count)
    assert [item for share in shares for item in share] == list(range(count))
    assert np.ptp([len(share) for share in shares]) <= 1
