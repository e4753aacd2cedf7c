"""Accepts connections and turns each command into a call on the database."""

import itertools
import socketserver
from contextlib import closing, suppress
from pathlib import Path

from . import protocol
from .database import Session
from .dialect import count_parameters
from .packets import Channel, Fields
from .protocol import Command
from .trace import trace
from .values import Done, SqlError


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, data_dir: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Connection)
        self.data_dir = data_dir


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: Server

    def setup(self) -> None:
        super().setup()
        self._channel = Channel(self.rfile, self.wfile)
        self._statements: dict[int, str] = {}
        self._statement_ids = itertools.count(1)

    def handle(self) -> None:
        with suppress(ConnectionError):
            if session := self._log_in():
                with closing(session):
                    self._serve(session)

    def _log_in(self) -> Session | None:
        self._channel.send(protocol.greeting())
        login = self._channel.receive()
        # bd probes the port by connecting and hanging up.
        if not login:
            return None
        try:
            session = Session(self.server.data_dir, protocol.login_database(login))
        except SqlError as error:
            self._fail(error)
            return None
        self._channel.send(protocol.reply(Done()))
        return session

    def _serve(self, session: Session) -> None:
        while (packet := self._channel.receive()) and packet[0] != Command.QUIT:
            try:
                self._channel.send(self._answer(session, packet[0], packet[1:]))
            except SqlError as error:
                self._fail(error)

    def _answer(self, session: Session, command: int, body: bytes) -> list[bytes]:
        match command:
            case Command.QUERY:
                return protocol.reply(session.run(body.decode()))
            case Command.PREPARE:
                statement_id = next(self._statement_ids)
                sql = self._statements[statement_id] = body.decode()
                return protocol.prepared(statement_id, count_parameters(sql))
            case Command.EXECUTE:
                fields = Fields(body)
                sql = self._statements[fields.integer(4)]
                parameters = protocol.parameters(fields, count_parameters(sql))
                return protocol.reply(session.run(sql, parameters), binary=True)
            case Command.CLOSE_STATEMENT:
                self._statements.pop(Fields(body).integer(4), None)
                return []
            case _:
                return protocol.reply(Done())

    def _fail(self, error: SqlError) -> None:
        trace(f"  !! {error.message}")
        self._channel.send(protocol.failure(error))
