"""Servers on loopback that a kubeconfig can name: proxies, and an OpenID issuer."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs


@contextmanager
def serving(handler, **attributes):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        vars(server).update(attributes, address=f"127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Proxy(socketserver.BaseRequestHandler):
    """For HTTP's CONNECT and SOCKS 5. Whatever is asked for, it leads to the server's `target`."""

    def handle(self):
        client = self.request
        if client.recv(4096).startswith(b"\5"):
            client.sendall(b"\5\0")
            client.recv(4096)
            client.sendall(b"\5\0\0\1" + bytes(6))
        else:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        host, port = self.server.target.split(":")
        with socket.create_connection((host, int(port))) as upstream, suppress(OSError):
            other = {client: upstream, upstream: client}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class Issuer(BaseHTTPRequestHandler):
    """Gives the server's `token` for each of its `refresh_tokens` once, with the next one."""

    def do_GET(self):
        self._answer(200, {"token_endpoint": f"http://{self.server.address}/token"})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        valid = self.server.refresh_tokens
        if form["refresh_token"] != valid[:1]:
            return self._answer(400, {"error": "invalid_grant"})
        del valid[0]
        tokens = {"id_token": self.server.token, "refresh_token": valid[0], "access_token": "-"}
        return self._answer(200, tokens)

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
