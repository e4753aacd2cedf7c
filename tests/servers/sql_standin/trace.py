"""The optional log of statements and errors."""

import os


def trace(line: str) -> None:
    if path := os.environ.get("SHIM_LOG"):
        with open(path, "a", encoding="utf-8") as log:
            log.write(line + "\n")
