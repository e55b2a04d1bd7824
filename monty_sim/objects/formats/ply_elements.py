"""The tables in a PLY file, text or binary. Read here because trimesh takes only lists of one length."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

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
                elements[name], position = _read_rows(body, position, count, properties)
            except (struct.error, EOFError):
                raise InputError(f"it is truncated: its header promises {count:,} rows of {name}") from None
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


def _walk(body: bytes, position: int, count: int, properties: list[_Property]) -> tuple[np.ndarray, int]:
    """The number of values (count, properties) in each of some rows, and where they end."""
    steps = [(None if each.length is None else _unpacker(each.length), each.stored.itemsize) for each in properties]
    lengths = []
    for _ in range(count):
        for head, size in steps:
            length = 1
            if head:
                length, position = int(head.unpack_from(body, position)[0]), position + head.size
            position += length * size
            if length < 0 or position > len(body):
                raise EOFError
            lengths.append(length)
    return np.reshape(lengths, (count, -1)), position


def _places(start: int, lengths: np.ndarray, properties: list[_Property]) -> Iterator[np.ndarray]:
    """For each property, where its values start in every row. A list's length stands just before them."""
    heads = [0 if each.length is None else each.length.itemsize for each in properties]
    sizes = [each.stored.itemsize for each in properties]
    rows = lengths @ sizes + sum(heads)
    offsets = start + np.cumsum(rows) - rows
    for head, size, own in zip(heads, sizes, lengths.T, strict=True):
        yield offsets + head
        offsets += head + own * size


def _at(body: bytes, offsets: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ndarray(max(len(body) - dtype.itemsize + 1, 0), dtype, body, strides=(1,))[offsets]


def _lengths(body: bytes, start: int, count: int, properties: list[_Property]) -> tuple[np.ndarray, int]:
    """What `_walk` returns. Most often every row is laid out as the first is, and no other need be walked."""
    first, first_end = _walk(body, start, 1, properties)
    if (end := start + count * (first_end - start)) <= len(body):
        lengths = np.broadcast_to(first, (count, len(properties)))
        if all(
            each.length is None or (_at(body, offsets - each.length.itemsize, each.length) == length).all()
            for each, offsets, length in zip(properties, _places(start, lengths, properties), first[0], strict=True)
        ):
            return lengths, end
    return _walk(body, start, count, properties)


def _read_rows(body: bytes, start: int, count: int, properties: list[_Property]) -> tuple[dict[str, Column], int]:
    """The columns, and where they end."""
    columns, (lengths, end) = {}, _lengths(body, start, count, properties)
    for each, offsets, own in zip(properties, _places(start, lengths, properties), lengths.T, strict=True):
        if each.length is not None:
            within = np.arange(own.sum()) - (np.cumsum(own) - own).repeat(own)
            offsets = offsets.repeat(own) + within * each.stored.itemsize
        values = _as_declared(_at(body, offsets, each.stored), each)
        columns[each.name] = Column(values, None if each.length is None else own)
    return columns, end


def _as_declared(values: np.ndarray, column: _Property) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(column.declared)
    if column.declared.kind != "f" and (converted != values).any():
        raise InputError(f"its {column.name} holds {values[converted != values][0]:g}, which is no {column.declared}")
    return converted
