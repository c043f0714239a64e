"""An HTTP CONNECT proxy on loopback that loses chosen Kafka replies, as a bad network would."""

import socket
import socketserver
import threading
from contextlib import suppress

FETCH, LEAVE_GROUP, INIT_PRODUCER_ID, END_TRANSACTION = 1, 13, 22, 26


class Relay(socketserver.ThreadingTCPServer):
    """Give its `url` to the worker as `kafka.client.proxy_url`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.losing = self.until = None
        self.lost = 0
        self.connections = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def cut(self):
        """Breaks every open connection."""
        while self.connections:
            with suppress(OSError):
                self.connections.pop().shutdown(socket.SHUT_RDWR)

    def lose_replies(self, to, until):
        """The broker still gets and acts on each `to` request. An `until` request ends the trouble."""
        self.losing, self.until = to, until


class _Tunnel(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        port = int(self.rfile.readline().split()[1].rpartition(b":")[2])
        while self.rfile.readline().strip():
            pass
        self.deaf = False
        self.server.connections.append(self.connection)
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as broker:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self._pass_replies, args=(broker,), daemon=True).start()
            while size := self.rfile.read(4):
                request = self.rfile.read(int.from_bytes(size))
                self._notice(int.from_bytes(request[:2]))
                broker.sendall(size + request)
            broker.shutdown(socket.SHUT_RDWR)

    def _notice(self, kind):
        if kind == self.server.until:
            self.server.losing = None
        if kind == self.server.losing:
            self.deaf = True
            self.server.lost += 1

    def _pass_replies(self, broker):
        with suppress(OSError):
            while data := broker.recv(1 << 16):
                if not self.deaf:
                    self.connection.sendall(data)
