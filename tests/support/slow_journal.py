"""A loopback proxy in front of the API server, which holds up writes to the journal."""

import asyncio
import contextlib
import re
import ssl
import threading
import time

import yaml

from tests.support.deployment import NAMESPACE, restricted_access
from tests.support.waiting import until

_WRITE = re.compile(rf"(PUT|POST|PATCH) /api/v1/namespaces/{NAMESPACE}/configmaps".encode())
_LENGTH = re.compile(rb"^content-length: *(\d+)", re.IGNORECASE | re.MULTILINE)


class SlowJournal:
    """A context manager. `kubernetes` is the config section that leads through it."""

    def __init__(self, cluster, directory):
        self.delay = 0
        """Seconds for which each write is held. A change also applies to those now held."""
        self.held = 0
        self._cluster, self._kubeconfig = cluster, directory / "slow-journal.conf"
        self.kubernetes = restricted_access(cluster) | {"kubeconfig": self._kubeconfig}
        authority = cluster.plane.authority
        identity = authority.server("slow-journal")
        self._serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._serving.load_cert_chain(identity.cert, identity.key)
        self._trusting = ssl.create_default_context(cafile=authority.cert)
        self._listening, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        until(self._listening.is_set, "the proxy")
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def wait_for_a_write(self):
        until(lambda: self.held, "a write to the journal", interval=0.01)

    def recover(self):
        """Pass on what is held, even where its sender has given up."""
        self.delay = 0
        until(lambda: not self.held, "the held writes to go")

    async def _serve(self):
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0, ssl=self._serving)
        config = yaml.safe_load(restricted_access(self._cluster)["kubeconfig"].read_text())
        port = server.sockets[0].getsockname()[1]
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
        self._kubeconfig.write_text(yaml.safe_dump(config))
        self._listening.set()
        while not self._stopping.is_set():
            await asyncio.sleep(0.05)
        server.close()

    async def _connect(self, from_client, to_client):
        host, port = self._cluster.endpoint.split(":")
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.suppress(OSError, asyncio.CancelledError))
            stack.callback(to_client.transport.abort)
            from_server, to_server = await asyncio.open_connection(host, port, ssl=self._trusting)
            stack.callback(to_server.transport.abort)
            # The server's side outlives the client's, or it would cancel an abandoned write.
            stack.callback(asyncio.create_task(self._requests(from_client, to_server)).cancel)
            while (reply := await from_server.read(2**16)) and not to_client.is_closing():
                to_client.write(reply)

    async def _requests(self, from_client, to_server):
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                head = await from_client.readuntil(b"\r\n\r\n")
                length = _LENGTH.search(head)
                body = await from_client.readexactly(int(length[1]) if length else 0)
                if _WRITE.match(head):
                    await self._hold()
                to_server.write(head + body)

    async def _hold(self):
        began = time.monotonic()
        self.held += 1
        try:
            while time.monotonic() < began + self.delay:
                await asyncio.sleep(0.01)
        finally:
            self.held -= 1
