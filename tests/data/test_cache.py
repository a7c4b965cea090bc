import signal
import subprocess
import sys

import numpy as np
import pytest

from bench.data.cache import RowCache
from bench.system.array_file import RowsOnDisk
from bench.system.errors import UserError

pytestmark = pytest.mark.usefixtures("empty_cache")

PRELUDE = "import numpy as np; from bench.data.cache import RowCache\n"


def start(code):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + code], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize(("memory", "kind"), [(10**9, np.ndarray), (10**4, RowsOnDisk)])
def test_a_cache_larger_than_memory_gives_the_same_rows(monkeypatch, memory, kind):
    values = np.random.default_rng(0).integers(0, 255, (50, 31, 31, 3), np.uint8)
    cache = RowCache("pixels", values.shape, np.uint8)
    cache.fill(np.arange(50), values)
    monkeypatch.setattr("bench.system.array_file.usable_memory", lambda: memory)
    source, rows = cache.file().open_for_batches(), np.array([49, 0, 7, 7])
    assert isinstance(source, kind) and source.shape == values.shape
    assert np.array_equal(source[rows], values[rows])


def test_rows_fill_once_and_are_found_again():
    cache = RowCache("features", (5, 2), np.float16)
    cache.fill(np.array([3, 1]), np.array([[3, 3], [1, 1]]))
    again = RowCache("features", (5, 2), np.float16)
    again.fill(np.array([1, 0]), np.array([[9, 9], [7, 7]]))
    assert cache.missing(np.array([4, 3, 2, 1, 0])).tolist() == [4, 2]
    assert (cache.file().version, cache.file().open()[:, 0].tolist()) == (3, [7, 1, 0, 3, 0])
    assert RowCache("features", (5, 3), np.float16).file().version == 0
    with pytest.raises(ValueError, match="do not fit"):
        cache.fill(np.array([2]), np.zeros((1, 3)))


def test_two_writers_and_a_kill_leave_only_whole_rows():
    code = (
        "cache = RowCache('shared', (400, 10_000), np.int32)\n"
        "for row in range({}, 400, 2):\n"
        "    cache.fill([row], np.full((1, 10_000), row + 1)); print(flush=True)"
    )
    with start(code.format(0)) as killed, start(code.format(1)) as survivor:
        killed.stdout.readline()
        killed.kill()
        survivor.communicate()
    cache = RowCache("shared", (400, 10_000), np.int32)
    filled = np.setdiff1d(np.arange(400), cache.missing(np.arange(400)))
    assert {0, *range(1, 400, 2)} <= set(filled)
    assert (cache.file().open()[filled] == filled[:, None] + 1).all()


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="needs a limit on file size")
def test_a_failed_write_is_a_clear_error_and_marks_nothing():
    import resource

    cache = RowCache("large", (4, 100_000), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with start(
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, {limits[1]}))\n"
        "try: RowCache('large', (4, 100_000), np.uint8).fill([0, 1], np.ones((2, 100_000)))\n"
        "except Exception as error: print(repr(error))"
    ) as child:
        output = child.stdout.read()
    assert output.startswith("UserError") and "BENCH_CACHE" in output
    assert cache.file().version == 0


def test_the_least_recently_used_goes_first_and_never_what_is_in_use(monkeypatch):
    def filled(key):
        cache = RowCache(key, (1, 100_000), np.uint8)
        cache.fill(np.array([0]), np.ones((1, 100_000)))
        return cache

    oldest_but_in_use = filled("mine")
    with start(
        "import time\n"
        "for key in 'aba': RowCache(key, (1, 100_000), np.uint8).fill([0], np.ones((1, 100_000))); time.sleep(0.02)"
    ):
        pass
    monkeypatch.setenv("BENCH_CACHE_GB", "0.00035")
    filled("new")
    assert oldest_but_in_use.file().version == 1
    assert [RowCache(key, (1, 100_000), np.uint8).file().version for key in "ab"] == [1, 0]


def test_a_cache_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "file"))
    with pytest.raises(UserError, match="set BENCH_CACHE"):
        RowCache("key", (1,), np.uint8)


def test_asking_what_is_missing_makes_no_file(empty_cache):
    assert len(RowCache("pixels", (40_000, 224, 224, 3), np.uint8).missing(np.arange(9))) == 9
    assert not any(path.stat().st_size > 100 for path in empty_cache.rglob("*") if path.is_file())
