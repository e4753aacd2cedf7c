"""The MySQL and Dolt functions that bd calls and SQLite lacks."""

import json
import re
import sqlite3
import time
import uuid
from collections.abc import Callable

from .values import Value


def register(connection: sqlite3.Connection, database: str) -> None:
    functions: dict[str, Callable[..., Value]] = {
        "ACTIVE_BRANCH": lambda: "main",
        "CONCAT": _concat,
        "DATABASE": lambda: database,
        "DOLT_HASHOF": lambda *_: "0" * 32,
        "DOLT_VERSION": lambda: "shim",
        "GET_LOCK": lambda *_: 1,
        "JSON_UNQUOTE": _json_unquote,
        "MYSQL_JSON_EXTRACT": _json_extract,
        "NOW": _now,
        "RELEASE_LOCK": lambda *_: 1,
        "SUBSTRING_INDEX": _substring_index,
        "UTC_TIMESTAMP": _now,
        "UUID": lambda: str(uuid.uuid4()),
    }
    for name, function in functions.items():
        connection.create_function(name, -1, function)


def _concat(*parts: Value) -> str | None:
    return None if None in parts else "".join(map(str, parts))


def _json_extract(document: str | None, path: str) -> str | None:
    value = json.loads(document or "{}")
    for quoted, bare in re.findall(r'\.(?:"([^"]*)"|([^.]+))', path):
        key = quoted or bare
        if not isinstance(value, dict) or key not in value:
            return None
        value = value[key]
    return json.dumps(value)


def _json_unquote(text: str | None) -> str | None:
    return str(json.loads(text)) if text and text.startswith('"') else text


def _now(seconds_ago: int = 0) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time.time() - seconds_ago))


def _substring_index(text: str, separator: str, count: int) -> str:
    parts = text.split(separator)
    return separator.join(parts[count:] if count < 0 else parts[:count])
