"""A TCP proxy on the loopback interface that can simulate a network outage."""

import contextlib
import socket
import threading


class TcpProxy:
    """Forwards each connection to `port` to `target_port`."""

    def __init__(self, target_port):
        self.target_port, self.is_forwarding, self.sockets = target_port, True, []
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        threading.Thread(target=self.accept_connections, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        self.server.shutdown(socket.SHUT_RDWR)
        for open_socket in [self.server, *self.sockets]:
            open_socket.close()

    def accept_connections(self):
        with contextlib.suppress(OSError):
            while True:
                client = self.server.accept()[0]
                upstream = socket.create_connection(("127.0.0.1", self.target_port))
                self.sockets += [client, upstream]
                for pair in ((client, upstream), (upstream, client)):
                    threading.Thread(target=self.forward_bytes, args=pair, daemon=True).start()

    def forward_bytes(self, source, destination):
        with contextlib.suppress(OSError):
            while chunk := source.recv(65536):
                if self.is_forwarding:
                    destination.sendall(chunk)

    def disconnect(self):
        """Discard all traffic without closing any socket, so that neither peer is notified."""
        self.is_forwarding = False

    def reconnect(self):
        """Shut down the existing connections, which have lost data, and resume forwarding."""
        for open_socket in self.sockets:
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        self.is_forwarding = True
