"""A provider that knows one subscription. Each renewal ends both earlier tokens.

It is the proxy for the real token address, the token server itself, and a front for the scripted
model. Run it in a folder with cert.pem and key.pem, with the model's URL as its argument.
"""

import base64
import json
import ssl
import sys
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock

MODEL_KEY = "made-up-model-key"
LOCK = Lock()
renewals = 0


def token(claims: dict[str, object], signature: str) -> str:
    encoded = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"sk-ant-oat.{encoded}.{signature}"


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status: int, body: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self) -> None:
        self.close_connection = True
        if not self.path.startswith("platform.claude.com:"):
            self.answer(403, b"{}")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("cert.pem", "key.pem")
        Provider(
            context.wrap_socket(self.connection, server_side=True),
            self.client_address,
            self.server,
        )

    def do_GET(self) -> None:
        self.answer(404, b"{}")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/oauth/token"):
            with LOCK:
                self.renew(body)
        elif self.headers.get("Authorization", "").endswith(f".access-{renewals}"):
            headers = {"x-api-key": MODEL_KEY, "Authorization": f"Bearer {MODEL_KEY}"}
            with urllib.request.urlopen(
                urllib.request.Request(sys.argv[1] + self.path, body, headers)
            ) as reply:
                self.answer(200, reply.read(), reply.headers["Content-Type"])
        else:
            self.answer(
                401, b'{"error":{"type":"authentication_error","message":"ended"}}'
            )

    def renew(self, body: bytes) -> None:
        global renewals
        is_current = f"refresh-{renewals}".encode() in body
        with Path("renewals").open("a") as log:
            log.write("renewed\n" if is_current else "refused\n")
        if not is_current:
            self.answer(400, b'{"error":"invalid_grant"}')
            return
        renewals += 1
        tokens = {
            "access_token": token(
                {"exp": int(time.time()) + 7200}, f"access-{renewals}"
            ),
            "refresh_token": f"refresh-{renewals}",
            "expires_in": 7200,
            "scope": "user:inference user:profile",
        }
        self.answer(200, json.dumps(tokens).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
Path("port").write_text(f"{server.server_port}\n")
server.serve_forever()
