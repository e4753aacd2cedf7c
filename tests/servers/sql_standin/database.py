"""Runs one client's statements on SQLite, with a file for each database."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from . import functions
from .dialect import translate
from .trace import trace
from .values import Done, Result, Row, SqlError, Table

_DOLT_TABLES = (
    "dolt_ignore(pattern PRIMARY KEY, ignored)",
    "dolt_log(commit_hash, committer, email, date, message)",
    "dolt_remotes(name, url)",
    "dolt_status(table_name, staged, status)",
)
_IGNORED = ("SET ", "CALL DOLT_ADD", "CREATE OR REPLACE VIEW")
_MAX_ALLOWED_PACKET = 1 << 26


class Session:
    def __init__(self, data_dir: Path, database: str) -> None:
        self._data_dir = data_dir
        self._sqlite = self._connect(database)
        self._transaction_wanted = False

    def close(self) -> None:
        self._sqlite.close()

    def run(self, mysql: str, parameters: Row = ()) -> Result:
        trace(f"{' '.join(mysql.split()):.400} {parameters!r:.200}")
        sql, follow_ups = translate(mysql)
        try:
            result = (
                self._control(sql) or self._show(sql) or self._execute(sql, parameters)
            )
            for follow_up in follow_ups:
                self._sqlite.execute(follow_up)
        except sqlite3.Error as error:
            raise _as_dolt_error(str(error)) from error
        return result

    def _file(self, database: str) -> Path:
        return self._data_dir / f"{database}.db"

    def _connect(self, database: str) -> sqlite3.Connection:
        if database and not self._file(database).exists():
            raise SqlError(1049, f"database not found: {database}")
        target = self._file(database) if database else ":memory:"
        connection = sqlite3.connect(target, isolation_level=None, timeout=30)
        for pragma in ("foreign_keys=ON", "synchronous=OFF", "case_sensitive_like=ON"):
            connection.execute(f"PRAGMA {pragma}")
        functions.register(connection, database)
        return connection

    def _control(self, sql: str) -> Done | None:
        upper = sql.upper()
        if upper.startswith(("START TRANSACTION", "BEGIN")):
            self._transaction_wanted = True
        elif upper in ("COMMIT", "ROLLBACK"):
            self._transaction_wanted = False
            self._end_transaction(upper)
        elif upper.startswith("CALL DOLT_COMMIT"):
            self._end_transaction("COMMIT")
        elif upper.startswith("USE "):
            previous, self._sqlite = self._sqlite, self._connect(sql[4:].strip("` "))
            previous.close()
        elif upper.startswith("CREATE DATABASE"):
            self._create_database(sql.split()[-1].strip("`"))
        elif sql and not upper.startswith(_IGNORED) and "DROP FOREIGN KEY" not in upper:
            return None
        return Done()

    def _end_transaction(self, how: str) -> None:
        if self._sqlite.in_transaction:
            self._sqlite.execute(how)

    def _create_database(self, name: str) -> None:
        if not re.fullmatch(r"[\w-]+", name):
            raise SqlError(1102, f"incorrect database name: {name}")
        with closing(sqlite3.connect(self._file(name), isolation_level=None)) as new:
            new.execute("PRAGMA journal_mode=WAL")
            for table in _DOLT_TABLES:
                new.execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def _show(self, sql: str) -> Table | None:
        if sql.upper().startswith("SELECT @@"):
            return Table(["value"], [[_MAX_ALLOWED_PACKET]])
        if sql.upper() == "SHOW DATABASES":
            return Table(["Database"], [[f.stem] for f in self._data_dir.glob("*.db")])
        if match := re.match(r"SHOW TABLES(?: LIKE '(.*)')?", sql):
            return self._names("type = 'table' AND name LIKE ?", match[1] or "%")
        if match := re.match(r"SHOW INDEX .*'(\w+)'", sql):
            return self._names("name = ?", match[1])
        if match := re.match(r"SHOW COLUMNS FROM `(\w+)`(?:.*'(\w+)')?", sql):
            return self._columns(match[1], match[2])
        return None

    def _names(self, condition: str, parameter: str) -> Table:
        query = f"SELECT name FROM sqlite_master WHERE {condition}"
        return Table(["name"], self._sqlite.execute(query, [parameter]).fetchall())

    def _columns(self, table: str, only: str | None) -> Table:
        columns = self._sqlite.execute(f"PRAGMA table_info({table})")
        return Table(
            ["Field", "Type", "Null", "Key", "Default", "Extra"],
            [
                [name, kind.lower(), "YES", "", default, ""]
                for _, name, kind, _, default, _ in columns
                if only in (None, name)
            ],
        )

    def _execute(self, sql: str, parameters: Row) -> Result:
        # A transaction starts at its first write: SQLite does not wait for the lock
        # when one that has already read begins to write.
        writes = not sql.upper().startswith(("SELECT", "WITH"))
        if writes and self._transaction_wanted and not self._sqlite.in_transaction:
            self._sqlite.execute("BEGIN IMMEDIATE")
        cursor = self._sqlite.execute(sql, parameters)
        if cursor.description:
            return Table([name for name, *_ in cursor.description], cursor.fetchall())
        return Done(max(cursor.rowcount, 0))


# bd tells errors apart by their numbers and their wording.
def _as_dolt_error(message: str) -> SqlError:
    if "UNIQUE" in message:
        return SqlError(1062, f"duplicate primary key given: {message}")
    if "no such table" in message:
        return SqlError(1146, f"table not found: {message.split()[-1]}")
    if "already exists" in message:
        return SqlError(1061, f"Duplicate key name: {message}")
    return SqlError(1105, message)
