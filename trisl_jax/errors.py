"""The one exception that stands for a user's mistake, and text that is safe to show."""

import difflib
import re
from collections.abc import Collection

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""Characters that move a terminal's cursor, start its commands or reorder its text."""


def printable(text: str) -> str:
    """A user's text with each control character spelt out, as Python would write it."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class UserError(ValueError):
    """A mistake in a file, flag or config. The message names the cause and the remedy.

    The command line prints it without a traceback.
    """


def check_choice(what: str, value: str, choices: Collection[str]) -> None:
    """Raises unless `value` is one of the choices, and suggests the nearest."""
    if value not in choices:
        close = difflib.get_close_matches(str(value), list(choices), n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        listed = f"Choose from {', '.join(choices)}." if len(choices) < 25 or not close else ""
        raise UserError(f"{what} is {value!r}. {hint}{listed}".strip())
