import itertools
import threading

import pytest

from trisl_jax._host import streams
from trisl_jax._host.streams import Reached, prompt_chunks, told_by


def test_chunks_start_small_and_are_bounded_by_count_values_and_time(monkeypatch):
    def sizes(size_of):
        return [len(c) for c in itertools.islice(prompt_chunks(itertools.count(), size_of), 10)]

    clock = [0.0]
    monkeypatch.setattr(streams.time, "monotonic", lambda: clock[0])
    assert sizes(lambda _: 1) == [1, 2, 4, 8, 16, 32, 64, 128, 256, 256]
    assert max(sizes(lambda _: streams.MOST_VALUES // 3 + 1)) == 3
    slow = []
    for chunk in prompt_chunks(range(600), lambda _: 1):
        clock[0] += len(chunk) * streams.PATIENCE_S / 4
        slow.append(len(chunk))
    assert (slow[:5], max(slow)) == ([1, 2, 4, 4, 4], 40)


def test_no_item_waits_behind_a_mark_or_is_lost_to_an_error():
    def items():
        yield from [0, 1, Reached(0.5), 2]
        raise OSError

    chunks = prompt_chunks(items(), lambda _: 1)
    assert list(itertools.islice(chunks, 4)) == [[0], [1], Reached(0.5), [2]]
    with pytest.raises(OSError):  # noqa: PT011
        next(chunks)


def test_work_that_tells_goes_no_further_than_it_is_asked_and_ends_with_its_stream():
    done, threads = [], threading.active_count()

    def work(tell):
        for number in range(3):
            done.append(number)
            tell(number)
        raise KeyError

    stream = told_by(work)
    assert (next(stream), next(stream)) == (0, 1)
    stream.close()
    assert (done, threading.active_count()) == ([0, 1], threads)
    with pytest.raises(KeyError):
        list(told_by(work))
