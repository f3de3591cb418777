"""The entry point. It parses the command line before JAX is imported, so help is instant."""

import gc
import importlib
import logging
import re
import sys
from collections.abc import Sequence

from trisl_jax.errors import UserError, printable

from . import arguments, runtime

_OUT_OF_MEMORY = (
    "trisl: out of memory. Make --config.batch, --config.data or --config.sweep smaller, give "
    "shorter files, or use a machine with more."
)
_XLA_OUT_OF_MEMORY = "RESOURCE_EXHAUSTED|Out of memory|std::bad_alloc|elements in .* too large"


def _is_out_of_memory(error: Exception) -> bool:
    """XLA reports it by its message alone, as a RuntimeError or a ValueError."""
    is_xlas = re.search(_XLA_OUT_OF_MEMORY, str(error))
    return isinstance(error, MemoryError) or bool(is_xlas)


class _Printable(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def run(argv: Sequence[str]) -> int:
    """Runs one command and returns its exit status."""
    try:
        call = arguments.parse(argv)
        if isinstance(call, str):
            print(call)
            return 0
        runtime.configure()
        if "distributed" in call.flags:
            runtime.join_hosts(call.flags)
        module = importlib.import_module(f".{call.module}", __package__)
        return getattr(module, call.verb)(call) or 0
    except BrokenPipeError:
        return 1
    except (UserError, OSError) as error:
        remedy = ". Check the path, its rights and the free space." * isinstance(error, OSError)
        lines = str(error).split("\n") if arguments.OVERVIEW in str(error) else [str(error)]
        print("trisl: " + "\n".join(map(printable, lines)) + remedy, file=sys.stderr)
        return 1
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        print(_OUT_OF_MEMORY, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resumes = " The same command goes on from where it stopped." * (
            not set(arguments.ON_FILES) & set(argv[:2])
        )
        print(f"trisl: interrupted.{resumes}", file=sys.stderr)
        return 130


def main() -> None:
    gc.set_threshold(200_000)  # Importing and tracing make many objects, and little garbage.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    (handler := logging.StreamHandler()).setFormatter(_Printable("trisl: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("absl").setLevel(logging.ERROR)
    status = run(sys.argv[1:])
    gc.freeze()  # Nor need they be searched at exit.
    sys.exit(status)
