"""Print the port, then serve until standard input closes."""

import argparse
import sys
import threading
from pathlib import Path

from .server import Server


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python3 -m sql_standin",
        description=__doc__,
        epilog="With SHIM_LOG=FILE, every statement and error is appended to FILE.",
    )
    parser.add_argument("data_dir", type=Path, help="where the databases are kept")
    parser.add_argument("port", type=int, help="0 picks a free one")
    arguments = parser.parse_args()

    arguments.data_dir.mkdir(parents=True, exist_ok=True)
    server = Server(arguments.data_dir, arguments.port)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_address[1], flush=True)

    # The pipe closes however the parent dies, so the server is never left behind.
    while sys.stdin.buffer.read(4096):
        pass


if __name__ == "__main__":
    main()
