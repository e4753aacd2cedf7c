"""Translates the MySQL that bd writes into SQLite's dialect."""

import functools
import re
from typing import NamedTuple

_INLINE_INDEX = re.compile(r",\s*INDEX (\w+) \(([^)]*)\)")


class Translation(NamedTuple):
    statement: str
    follow_ups: tuple[str, ...] = ()


@functools.lru_cache(4096)
def translate(mysql: str) -> Translation:
    sql = re.sub(r"(?m)^\s*--.*$", "", mysql).strip().rstrip(";")
    sql = re.sub(r"(?i)INSERT IGNORE", "INSERT OR IGNORE", sql)
    sql = re.sub(r"DATE_SUB\(NOW\(\), INTERVAL (\d+) HOUR\)", r"NOW(\1*3600)", sql)
    sql = _upsert(sql)
    sql = sql.replace("GREATEST(", "MAX(").replace(" FOR UPDATE", "")
    # SQLite's own JSON_EXTRACT unquotes its result, and MySQL's does not.
    sql = sql.replace("JSON_EXTRACT(", "MYSQL_JSON_EXTRACT(")
    if match := re.match(r"(?i)CREATE TABLE (?:IF NOT EXISTS )?`?(\w+)", sql):
        return _create_table(sql, match[1])
    return Translation(sql)


def count_parameters(mysql: str) -> int:
    return re.sub(r"'[^']*'", "", mysql).count("?")


def _upsert(sql: str) -> str:
    insert, found, updates = sql.partition("ON DUPLICATE KEY UPDATE")
    if not found:
        return sql
    updates = re.sub(r"VALUES\((`?\w+`?)\)", r"excluded.\1", updates)
    return f"{insert}ON CONFLICT DO UPDATE SET{updates}"


def _create_table(sql: str, table: str) -> Translation:
    indexes = tuple(
        f"CREATE INDEX IF NOT EXISTS {name} ON {table} ({columns})"
        for name, columns in _INLINE_INDEX.findall(sql)
    )
    sql = _INLINE_INDEX.sub("", sql)
    sql = sql.replace(" ON UPDATE CURRENT_TIMESTAMP", "")
    sql = sql.replace("(JSON_OBJECT())", "'{}'")
    # Left as they are, these types would make SQLite turn text into numbers.
    sql = re.sub(r" (JSON|DATETIME)\b", " TEXT", sql)
    return Translation(sql, indexes)
