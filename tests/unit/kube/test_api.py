"""An API server that sheds load, or hangs up."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cloudprovider.kube import Api, KubeError


def plain_api(directory, port):
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
    }
    (directory / "kubeconfig").write_text(json.dumps(kubeconfig))
    return Api(directory / "kubeconfig")


@pytest.fixture
def throttled(tmp_path):
    """Returns an Api, and a list of the Retry-After values with which its next calls are met."""
    pauses = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(429 if pauses else 201)
            if pauses:
                self.send_header("Retry-After", pauses.pop(0))
            self.end_headers()
            self.wfile.write(b'{"message": "said"}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield plain_api(tmp_path, server.server_port), pauses
        server.shutdown()


def test_a_write_is_sent_again_after_the_pause_that_is_asked_for(throttled):
    api, pauses = throttled
    pauses.append("1")
    assert api.create("/things", {}) == {"message": "said"}
    assert not pauses


@pytest.mark.parametrize(("pause", "seconds"), [("10", 10), ("soon", 0)])
def test_a_pause_that_cannot_be_sat_out_is_a_refusal(throttled, pause, seconds):
    api, pauses = throttled
    pauses.append(pause)
    with pytest.raises(KubeError) as refused:
        api.create("/things", {})
    assert (refused.value.status, refused.value.retry_after) == (429, seconds)


def test_a_reset_of_a_call_without_tls_points_to_tls(tmp_path):
    def hang_up():
        with server.accept()[0] as connection:
            # To close with the rest unread is to reset.
            connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=hang_up, daemon=True).start()
        with pytest.raises(KubeError, match=r"reset.*without TLS") as refused:
            plain_api(tmp_path, server.getsockname()[1]).get("/things")
    assert "https://" in refused.value.fix
