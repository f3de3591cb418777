import jax
import numpy as np
import pytest

from trisl_jax._host import batching


def test_chunks_go_to_every_accelerator_in_turn_and_come_back_in_order(monkeypatch):
    monkeypatch.setattr(batching, "on_cpu", lambda: False)
    double, used = jax.jit(lambda x: 2 * x), {}

    def work(x):
        used[int(x[0])] = (y := double(x)).device.id
        return y

    np.testing.assert_array_equal(
        batching.in_chunks(work, np.arange(1000), size=3), range(0, 2000, 2)
    )
    assert [used[start] for start in range(0, 8 * 96, 96)] == [0, 1, 2, 3] * 2


def test_a_stream_is_read_only_a_little_ahead_and_its_errors_come_through():
    read = []
    results = batching.spread(lambda n: 1 / (n - 100), (read.append(n) or n for n in range(999)))
    assert [next(results) for _ in range(3)] == [-1 / 100, -1 / 99, -1 / 98]
    assert len(read) < 24
    with pytest.raises(ZeroDivisionError):
        list(results)


def test_the_threads_keep_the_callers_settings():
    with jax.enable_x64(True):
        results = list(batching.spread(lambda n: jax.numpy.asarray(1.0 * n), range(9)))
    assert {str(result.dtype) for result in results} == {"float64"}
