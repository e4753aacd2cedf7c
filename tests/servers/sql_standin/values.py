"""What passes between the protocol and the database."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

Value = int | float | str | bytes | None
Row = Sequence[Value]

# The driver sends midnight as a date alone.
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?Z?)?$")


@dataclass(frozen=True)
class Done:
    affected_rows: int = 0


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Row]


Result = Done | Table


class SqlError(Exception):
    """A failure with its MySQL error number."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
