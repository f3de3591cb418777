"""The entry point. It parses the command line before JAX is imported, so help is instant."""

import gc
import importlib
import logging
import sys
from collections.abc import Sequence

from trisl_jax.errors import UserError

from . import arguments, runtime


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
        print(f"trisl: {error}{remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "trisl: interrupted. The same command goes on from where it stopped.", file=sys.stderr
        )
        return 130


def main() -> None:
    gc.set_threshold(200_000)  # Importing and tracing make many objects, and little garbage.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(format="trisl: %(message)s")
    logging.getLogger("absl").setLevel(logging.ERROR)
    status = run(sys.argv[1:])
    gc.freeze()  # Nor need they be searched at exit.
    sys.exit(status)
