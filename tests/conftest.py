import os

import jax
import pytest
from hypothesis import settings

from trisl_jax.launch.main import run

jax.config.update("jax_num_cpu_devices", 4)

# The workers inherit this. Their BLAS threads would spin on one another's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keeps the command line's compilation cache out of the user's own."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def quick_compilation():
    """For large programs that run only a few times."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def trisl(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        status = run(line.split())
        return status, *capsys.readouterr()

    return call
