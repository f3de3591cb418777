import os

import jax
import pytest
from hypothesis import settings
from jax.experimental.compilation_cache import compilation_cache

from trisl_jax.launch.main import run

jax.config.update("jax_num_cpu_devices", 4)

# The workers inherit this. Their BLAS threads would spin on one another's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TRISL_WORKERS", "0")  # Nor is there a spare core for fits.
# Most programs here run a few times, and take far longer to compile. XLA still fuses them.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """One compilation cache for all the workers of a run, and not the user's own."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    compilation_cache.reset_cache()  # Collecting the tests may have compiled, and so settled it.
    compilation_cache.set_cache_dir(str(shared / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


@pytest.fixture
def trisl(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        status = run(line.split())
        return status, *capsys.readouterr()

    return call
