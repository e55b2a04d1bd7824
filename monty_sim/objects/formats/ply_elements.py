"""The tables in a PLY file, text or binary. Read here because trimesh takes only lists of one length."""

import re
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monty_sim.errors import InputError
from monty_sim.objects.formats.text import decode, parse_numbers, plain_nans
from monty_sim.objects.geometry import checks

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"float": "f4", "double": "f8"}  # Their other names, such as uint8, are also NumPy's.
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class Column(NamedTuple):
    """One property of all of an element's rows."""

    values: np.ndarray  # Flat, with one list after another.
    lengths: np.ndarray | None  # Of each row's list, if it is one.


class _Property(NamedTuple):
    name: str
    declared: np.dtype
    stored: np.dtype
    length: np.dtype | None  # How a list's length is stored.


def read_elements(content: bytes) -> tuple[dict[str, dict[str, Column]], list[str]]:
    """The columns of each element that has rows, and the comments."""
    # Where lines end in a carriage return alone, a line feed after the header is the first byte of the data.
    line_end = rb"\r" if re.match(rb"...[ \t]*\r(?!\n)", content) else rb"\r\n?"
    end = re.search(rb"[\r\n]end_header[ \t]*(%b|\n|\Z)" % line_end, content)
    if end is None or content[:3].lower() != b"ply":
        raise InputError("it is truncated, or no PLY file")
    lines = decode(content[: end.start()]).split("\n")
    form, declared = _read_header([line.split() for line in lines])
    body = content[end.end() :]
    if form == "ascii":  # From here on, it is a binary file in which every number is a double.
        if (numbers := parse_numbers(plain_nans(body.rstrip(b"\0\x1a")), np.float64)) is None:
            raise InputError("it holds something that is not a number")
        body = numbers.tobytes()
    elements, position = {}, 0
    for name, count, properties in declared:
        if count > 0 and properties:
            try:
                columns, position = _read_rows(body, position, count, properties)
            except (struct.error, EOFError):
                raise InputError(f"it is truncated: its header promises {count:,} rows of {name}") from None
            elements[name] = {each.name: column for each, column in zip(properties, columns, strict=True)}
    return elements, [line.strip()[8:].strip() for line in lines if line.strip().startswith("comment")]


def _read_header(lines: list[list[str]]) -> tuple[str, list[tuple[str, int, list[_Property]]]]:
    def stored(name: str) -> np.dtype:
        return np.dtype(BYTE_ORDERS[form] + np.dtype("f8" if form == "ascii" else TYPES.get(name, name)).str[1:])

    form, elements = "", list[tuple[str, int, list[_Property]]]()
    for words in lines:
        match words:
            case ["format", given, *_]:
                form = given
            case ["element", name, count]:
                checks.check_triangle_count(int(count) if name == "face" else 0)
                elements.append((name, int(count), []))
            case ["property", *head, kind, name]:
                length = stored(head[1]) if head else None  # The head is "list" and the type of its length.
                elements[-1][2].append(_Property(name, np.dtype(TYPES.get(kind, kind)), stored(kind), length))
    return form, elements


def _unpacker(dtype: np.dtype) -> struct.Struct:
    return struct.Struct(dtype.str[0].replace("|", "=") + dtype.char)


def _walk(body: bytes, position: int, count: int, properties: list[_Property]) -> tuple[list[Column], int]:
    """Read rows one by one, as lists of different lengths require. Return the columns, and where they end."""
    heads = [None if each.length is None else _unpacker(each.length) for each in properties]
    columns = [(bytearray(), list[int]()) for _ in properties]
    for _ in range(count):
        for each, head, (data, lengths) in zip(properties, heads, columns, strict=True):
            length = 1
            if head:
                length, position = int(head.unpack_from(body, position)[0]), position + head.size
            end = position + length * each.stored.itemsize
            if length < 0 or end > len(body):
                raise EOFError
            data += body[position:end]
            lengths.append(length)
            position = end
    pairs = zip(properties, columns, strict=True)
    return [_column(each, np.frombuffer(data, each.stored), lengths) for each, (data, lengths) in pairs], position


def _read_rows(body: bytes, start: int, count: int, properties: list[_Property]) -> tuple[list[Column], int]:
    """Return what `_walk` does. Most often every row is laid out as the first is, and all can be read at once."""
    first, first_end = _walk(body, start, 1, properties)
    if (end := start + count * (first_end - start)) > len(body):
        return _walk(body, start, count, properties)
    rows, columns = np.frombuffer(body, np.uint8, end - start, start).reshape(count, -1), []
    for each, sample in zip(properties, first, strict=True):
        length = len(sample.values)
        if each.length is not None:
            heads, rows = np.hsplit(rows, [each.length.itemsize])
            if (heads != heads[0]).any():
                return _walk(body, start, count, properties)
        data, rows = np.hsplit(rows, [length * each.stored.itemsize])
        columns.append((each, data.ravel().view(each.stored), np.full(count, length)))
    return [_column(*column) for column in columns], end


def _column(of: _Property, stored: np.ndarray, lengths: ArrayLike) -> Column:
    """Return the values in the type that the header declares."""
    with np.errstate(invalid="ignore", over="ignore"):
        values = stored.astype(of.declared)
    if of.declared.kind != "f" and (values != stored).any():
        raise InputError(f"its {of.name} holds {stored[values != stored][0]:g}, which is no {of.declared}")
    return Column(values, None if of.length is None else np.asarray(lengths))
