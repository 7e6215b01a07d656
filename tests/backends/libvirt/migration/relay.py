"""A way to the hosts that breaks at a chosen call, inside what is one call to the backend."""

import socket
import struct
import threading
from contextlib import ExitStack, suppress

from tests.support.libvirt_hosts import short_directory

PERFORM, FINISH, CONFIRM = 305, 306, 307
"""libvirt's numbers for the last three steps of a migration."""


class Relay(ExitStack):
    """In place of that call it closes every connection, as a client's death would."""

    def __init__(self, procedure):
        super().__init__()
        self.has_broken = False
        self._procedure = procedure
        self._sockets = []
        self.callback(self._hang_up)

    def uri_for(self, host):
        path = self.enter_context(short_directory()) / "socket"
        listener = self._keep(socket.create_server(str(path), family=socket.AF_UNIX))
        self._in_background(self._accept, listener, host.uri.partition("socket=")[2])
        return f"qemu+unix:///system?socket={path}"

    def _keep(self, each):
        self._sockets.append(self.enter_context(each))
        return each

    def _in_background(self, work, *arguments):
        def run():
            with suppress(OSError):
                work(*arguments)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self, listener, path):
        while True:
            client, server = (
                self._keep(listener.accept()[0]),
                self._keep(socket.socket(socket.AF_UNIX)),
            )
            server.connect(path)
            self._in_background(self._pass_on, client, server)
            self._in_background(self._pass_on, server, client)

    def _pass_on(self, sender, receiver):
        while len(head := sender.recv(16, socket.MSG_WAITALL)) == 16:
            length, _program, _version, procedure = struct.unpack(">4I", head)
            if procedure == self._procedure:
                self.has_broken = True
                self._hang_up()
                return
            receiver.sendall(head + sender.recv(length - 16, socket.MSG_WAITALL))

    def _hang_up(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
