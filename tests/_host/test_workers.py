import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import jax
import numpy as np
import pytest
import threadpoolctl

import lpi
from trisl_jax import pdw
from trisl_jax._host import workers
from trisl_jax.errors import UserError


@pytest.fixture
def one_worker(monkeypatch):
    monkeypatch.setenv(workers.WORKERS, "1")
    monkeypatch.setattr(workers, "_WORTH_STARTING_S", 0)
    yield
    workers._worker(0, os.getpid()).stop()


def is_running(process):
    try:
        return "zombie" not in Path("/proc", process, "status").read_text()
    except OSError:
        return False


def shared(fn, items, folder):
    """`fn(item, is_worker)`, where this process waits until a worker has taken an item."""
    parent, taken, deadline = os.getpid(), folder / "taken", time.monotonic() + 90
    taken.unlink(missing_ok=True)

    def turn(item):
        if is_worker := os.getpid() != parent:
            taken.touch()
        while not taken.exists():
            assert time.monotonic() < deadline, "No worker came."
            time.sleep(0.01)
        return fn(item, is_worker)

    turn.__module__ = "builtins"  # A worker could not import this file.
    return workers.share_work(turn, items)


def test_results_keep_their_order_and_survive_a_workers_error_and_its_death(one_worker, tmp_path):
    with jax.enable_x64():
        found = shared(
            lambda k, is_worker: (k, is_worker, jax.numpy.ones(1).itemsize), range(9), tmp_path
        )
    numbers, by_worker, sizes = zip(*found, strict=True)
    assert numbers == tuple(range(9))
    assert set(by_worker) == {False, True}
    assert set(sizes) == {8}

    with pytest.raises(ZeroDivisionError):
        shared(lambda k, _: 1 / k, [1, 0], tmp_path)
    assert shared(lambda k, is_worker: os._exit(1) if is_worker else k, "ab", tmp_path) == [*"ab"]
    assert any(shared(lambda _, is_worker: is_worker, "ab", tmp_path)), "It was not replaced."


@pytest.mark.thorough
def test_a_worker_gives_the_very_answers_of_the_calling_process(one_worker, monkeypatch):
    keys = jax.random.split(jax.random.key(0))
    pulses = [lpi.simulate_pulse(keys[0], name, snr_db=5.0) for name in ("LFM", "BPSK")]
    modes = [pdw.simulate_train(keys[1], np.full(3, kind), pulses=400) for kind in (0, 1)]
    train = np.concatenate(modes)

    def answers():
        named = lpi.predict(np.stack(pulses), sample_rate_hz=2e8)
        return named, pdw.predict(train), pdw.predict(train, timeline=True)

    def in_the_worker(fn, waiting):
        for arguments, result in waiting:
            result.set_result(workers._worker(0, os.getpid()).call(fn, *arguments))

    monkeypatch.setenv(workers.WORKERS, "0")
    here = answers()
    monkeypatch.setattr(workers, "_take_turns", in_the_worker)
    assert answers() == here
    assert len(here[2][0]["segments"]) == 2


@pytest.mark.parametrize("end", ["pass", "os._exit(0)"], ids=["normally", "killed"])
def test_a_worker_runs_no_file_of_the_users_and_ends_quietly_with_its_parent(tmp_path, end):
    script = f"""
        import os, time
        from trisl_jax._host import workers

        print("began", flush=True)
        workers._worked_s, ids = 60, set()
        while not (ids := ids - {{os.getpid()}}):
            ids = set(workers.share_work(lambda s: time.sleep(s) or os.getpid(), [0.1] * 4))
        print(*ids, flush=True)
        {end}
    """
    (path := tmp_path / "script.py").write_text(textwrap.dedent(script))
    (data := tmp_path / "data").mkdir()
    (data / "signal.py").write_text("open('ran', 'w')")
    options = {"cwd": data, "env": os.environ | {workers.WORKERS: "1"}, "timeout": 60}
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, **options)
    began, worker = done.stdout.split()
    assert (done.returncode, began, done.stderr) == (0, "began", "")
    assert not (data / "ran").exists()
    deadline = time.monotonic() + 30
    while is_running(worker):
        assert time.monotonic() < deadline, "The worker lives on."
        time.sleep(0.1)


def test_a_small_job_starts_no_worker_and_leaves_blas_as_it_was(monkeypatch):
    monkeypatch.setattr(workers, "_worked_s", 0.0)
    monkeypatch.setattr(workers, "_get_help", lambda *_: pytest.fail("A worker was started."))
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        assert workers.share_work(pow, range(50), [2] * 50) == [k**2 for k in range(50)]
        assert threadpoolctl.threadpool_info() == before


@pytest.mark.parametrize("value", ["many", "-1"])
def test_a_number_of_workers_that_is_none_is_refused(monkeypatch, value):
    monkeypatch.setenv(workers.WORKERS, value)
    with pytest.raises(UserError, match="number of processes"):
        workers.share_work(abs, [1, 2])
