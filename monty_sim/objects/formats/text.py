"""The words and numbers of formats that are written as text."""

from contextlib import suppress

import numpy as np


def decode(content: bytes) -> str:
    """Text with plain line ends and no byte order mark. Bytes that are not UTF-8 survive in paths."""
    if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = content.decode("utf-16", "replace")
    else:
        text = content.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_numbers(text: str | bytes, dtype: type) -> np.ndarray | None:
    """The numbers between the white space, or None if anything else stands there."""
    content = text.encode("ascii", "replace") if isinstance(text, str) else text
    # Older NumPy stops at a fault without an error, even within the last word, so a closing 0 must be reached.
    content = b" " + content + b" 0"
    gap = np.frombuffer(content, np.uint8) <= ord(" ")
    with suppress(ValueError, DeprecationWarning):
        numbers: np.ndarray = np.fromstring(content, dtype, sep=" ")
        if len(numbers) == np.count_nonzero(gap[:-1] & ~gap[1:]):
            return numbers[:-1]
    return None
