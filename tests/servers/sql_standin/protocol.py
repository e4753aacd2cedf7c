"""The messages of the MySQL client/server protocol that bd's driver uses."""

import re
import struct
from enum import IntEnum

from .packets import Fields, length, sized
from .values import TIMESTAMP, Done, Result, Row, SqlError, Value


class Command(IntEnum):
    QUIT = 0x01
    QUERY = 0x03
    PREPARE = 0x16
    EXECUTE = 0x17
    CLOSE_STATEMENT = 0x19


class Type(IntEnum):
    TINY = 1
    DOUBLE = 5
    LONGLONG = 8
    DATETIME = 12
    STRING = 253


_NUMBER_FORMATS: dict[int, str] = {
    Type.TINY: "<b",
    Type.DOUBLE: "<d",
    Type.LONGLONG: "<q",
}
_CAPABILITIES = 0x000B_A20F
_CONNECT_WITH_DB = 0x08
_UTF8MB4 = 45
_AUTOCOMMIT = 2
_STATUS_AND_WARNINGS = struct.pack("<HH", _AUTOCOMMIT, 0)
_EOF = b"\xfe" + struct.pack("<HH", 0, _AUTOCOMMIT)


def greeting() -> list[bytes]:
    salt = b"a" * 20
    low, high = _CAPABILITIES & 0xFFFF, _CAPABILITIES >> 16
    parts = [
        b"\x0a8.0.33-shim\0",
        struct.pack("<I8sx", 1, salt[:8]),
        struct.pack("<HBHHB10x", low, _UTF8MB4, _AUTOCOMMIT, high, len(salt) + 1),
        salt[8:] + b"\0",
        b"mysql_native_password\0",
    ]
    return [b"".join(parts)]


def login_database(packet: bytes) -> str:
    """Return the database that a login names. Any user and password will do."""
    fields = Fields(packet)
    capabilities = fields.integer(4)
    _limits = fields.take(28)
    _user = fields.terminated()
    _password = fields.sized()
    return fields.terminated().decode() if capabilities & _CONNECT_WITH_DB else ""


def prepared(statement_id: int, parameter_count: int) -> list[bytes]:
    header = struct.pack("<BIHHxH", 0, statement_id, 0, parameter_count, 0)
    if not parameter_count:
        return [header]
    return [header, *[_column("?", Type.STRING)] * parameter_count, _EOF]


def parameters(fields: Fields, count: int) -> list[Value]:
    """Read what follows the statement id in an EXECUTE command."""
    _flags_and_iterations = fields.take(5)
    nulls = fields.integer((count + 7) // 8)
    _types_follow = fields.take(1)
    types = fields.take(2 * count)[::2]
    return [
        None if nulls >> index & 1 else _parameter(fields, kind)
        for index, kind in enumerate(types)
    ]


def _parameter(fields: Fields, kind: int) -> Value:
    if layout := _NUMBER_FORMATS.get(kind):
        number: float = struct.unpack(layout, fields.take(struct.calcsize(layout)))[0]
        return number
    text = fields.sized().decode()
    # SQLite compares times as text, so they all need one spelling.
    return text[:19].replace("T", " ") if TIMESTAMP.match(text) else text


def failure(error: SqlError) -> list[bytes]:
    return [struct.pack("<BH", 0xFF, error.code) + b"#HY000" + error.message.encode()]


def reply(result: Result, *, binary: bool = False) -> list[bytes]:
    if isinstance(result, Done):
        return [b"\0" + length(result.affected_rows) + length(0) + _STATUS_AND_WARNINGS]
    types = [
        _guess_type(name, [row[index] for row in result.rows])
        for index, name in enumerate(result.columns)
    ]
    return [
        length(len(types)),
        *map(_column, result.columns, types),
        _EOF,
        *(_binary_row(row, types) if binary else _text_row(row) for row in result.rows),
        _EOF,
    ]


# SQLite's results carry no column types, and the driver parses only declared times.
def _guess_type(name: str, values: list[Value]) -> Type:
    sample = next((value for value in values if value is not None), None)
    if isinstance(sample, int):
        return Type.LONGLONG
    named_as_time = "_at" in name or "_until" in name
    if named_as_time and isinstance(sample, str) and TIMESTAMP.match(sample):
        return Type.DATETIME
    return Type.STRING


def _column(name: str, kind: Type) -> bytes:
    names = b"".join(map(sized, ["def", "", "", "", name, name]))
    return names + struct.pack("<BHIBHBxx", 12, _UTF8MB4, 65535, kind, 0, 0)


def _text_row(row: Row) -> bytes:
    return b"".join(b"\xfb" if value is None else sized(value) for value in row)


def _binary_row(row: Row, types: list[Type]) -> bytes:
    reserved_bits = 2
    nulls = 0
    cells = []
    for index, (value, kind) in enumerate(zip(row, types, strict=True)):
        if value is None:
            nulls |= 1 << (index + reserved_bits)
        elif kind is Type.LONGLONG:
            cells.append(struct.pack("<q", value))
        elif kind is Type.DATETIME:
            year_to_second = map(int, re.findall(r"\d+", str(value) + " 0:0:0")[:6])
            cells.append(sized(struct.pack("<H5B", *year_to_second)))
        else:
            cells.append(sized(value))
    bitmap = nulls.to_bytes((len(row) + reserved_bits + 7) // 8, "little")
    return b"\0" + bitmap + b"".join(cells)
