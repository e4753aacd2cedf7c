"""MySQL's packet framing and length-encoded fields. A packet holds under 16 MB."""

from io import BufferedIOBase

_LENGTH_WIDTHS = {0xFC: 2, 0xFD: 3, 0xFE: 8}


class Channel:
    """Numbered packets over one connection."""

    def __init__(self, incoming: BufferedIOBase, outgoing: BufferedIOBase) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._sequence = 0

    def receive(self) -> bytes:
        """Return the next packet, or nothing once the client has gone."""
        header = self._incoming.read(4)
        if len(header) < 4:
            return b""
        self._sequence = header[3] + 1
        return self._incoming.read(int.from_bytes(header[:3], "little"))

    def send(self, packets: list[bytes]) -> None:
        parts = []
        for packet in packets:
            length = len(packet).to_bytes(3, "little")
            parts += [length, bytes([self._sequence % 256]), packet]
            self._sequence += 1
        self._outgoing.write(b"".join(parts))


class Fields:
    """Reads a packet's fields in order."""

    def __init__(self, packet: bytes) -> None:
        self._packet = packet
        self._position = 0

    def take(self, count: int) -> bytes:
        start = self._position
        self._position += count
        return self._packet[start : self._position]

    def integer(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def sized(self) -> bytes:
        first = self.integer(1)
        width = _LENGTH_WIDTHS.get(first)
        return self.take(self.integer(width) if width else first)

    def terminated(self) -> bytes:
        end = self._packet.index(0, self._position)
        return self.take(end + 1 - self._position)[:-1]


def length(number: int) -> bytes:
    if number < 251:
        return bytes([number])
    for marker, width in _LENGTH_WIDTHS.items():
        if number < 256**width:
            return bytes([marker]) + number.to_bytes(width, "little")
    raise OverflowError(number)


def sized(value: float | str | bytes) -> bytes:
    data = value if isinstance(value, bytes) else str(value).encode()
    return length(len(data)) + data
