"""The text of a file, in the encoding that the user states."""

from pathlib import Path

from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError

_EXAMPLES = "as in --encoding=cp1252 or --encoding=utf-16"
_BYTE_ORDER_MARK = "\ufeff"


def check_encoding(encoding: str | None) -> str:
    """The name of a text encoding that Python knows. None stands for UTF-8."""
    encoding = encoding or "UTF-8"
    try:
        "text".encode(encoding)
    except (LookupError, ValueError) as error:
        raise UserError(
            f"--encoding={encoding} is not a known text encoding. Name one, {_EXAMPLES}."
        ) from error
    return encoding


def read_decoded(path: PathLike, encoding: str) -> str:
    """The whole text, without a byte order mark."""
    refusal = UserError(
        f"{path} is not {encoding} text. Name its encoding, {_EXAMPLES}. If it is not text at all, "
        "give it its format's extension: .xlsx, .parquet, .mat, .npz or .h5."
    )
    try:
        text = Path(path).read_text(encoding=encoding)
    except UnicodeError as error:
        raise refusal from error
    if "\0" in text:
        raise refusal
    return text.removeprefix(_BYTE_ORDER_MARK)
