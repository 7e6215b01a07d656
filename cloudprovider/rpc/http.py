"""Metrics, liveness and readiness over plain HTTP. A standby serves these too."""

import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from cloudprovider.rpc.server import ListenError


class Probes:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.ready = False
        self.stood_by = False
        """It stays so while a standby takes over, or the Service would wait for a probe."""
        self.is_alive: Callable[[], bool] = lambda: True

    def stand_by(self) -> None:
        self.stood_by = True

    def serve(self, address: str) -> None:
        probes = self
        host, _, port = address.rpartition(":")

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                code, body = probes.answer(self.path)
                self.send_response(code)
                self.send_header("Content-Type", CONTENT_TYPE_LATEST)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                """Probes would drown the log."""

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET

        try:
            server = Server((host.strip("[]"), int(port)), Handler)
        except OSError as error:
            raise ListenError(f"cannot serve metrics on {address}: {error.strerror}") from error
        threading.Thread(target=server.serve_forever, args=(60,), name="http", daemon=True).start()

    def answer(self, target: str) -> tuple[int, bytes]:
        path, _, query = target.partition("?")
        if path == "/metrics":
            return 200, generate_latest(self.registry)
        if path == "/healthz":
            return (200, b"alive\n") if self.is_alive() else (503, b"a loop is stuck or dead\n")
        if (path, query) == ("/readyz", "standbyok") and self.stood_by and not self.ready:
            return 200, b"standing by\n"
        if path == "/readyz":
            return (200, b"serving\n") if self.ready else (503, b"starting, or a standby\n")
        return 404, b"try /metrics, /healthz or /readyz\n"
