"""Mixed precision: layers multiply in bfloat16, while weights, statistics and losses stay exact."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn

from trisl_jax.errors import check_choice


def _in_bfloat16(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    if isinstance(context.module, nn.Dense | nn.Conv) and context.method_name == "__call__":
        object.__setattr__(context.module, "dtype", "bfloat16")  # Modules are frozen.
    return call(*args, **kwargs)


@contextlib.contextmanager
def computing_in(precision: str) -> Iterator[None]:
    """Sets the type of every dense and convolutional layer that is traced inside."""
    check_choice("config.precision", precision, ("float32", "bfloat16"))
    is_mixed = precision == "bfloat16"
    with nn.intercept_methods(_in_bfloat16) if is_mixed else contextlib.nullcontext():
        yield
