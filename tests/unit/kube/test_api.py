"""An API server that sheds load."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cloudprovider.kube import Api, KubeError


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
        address = f"http://127.0.0.1:{server.server_port}"
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": address}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        yield Api(tmp_path / "kubeconfig"), pauses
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
