"""An HTTP server on the loopback interface that records requests and responds through a callback."""

import contextlib
import http.server
import threading
import time


class MockHttpServer(http.server.ThreadingHTTPServer):
    """`responder` takes a request and returns (status, body, headers). Each request also has `body` and `time`."""

    def __init__(self, responder=lambda request: (204, b"", {}), tls=None):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.responder, self.requests, self.closing = responder, [], threading.Event()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception_info):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def block_until_closed(self, request):
        """A responder that simulates an unresponsive server."""
        self.closing.wait()
        return 503, b"", {}

    def get_accepted_requests(self, path=""):
        """Return the requests whose path starts with `path` and whose response status was below 300."""
        return [request for request in list(self.requests) if request.status < 300 and request.path.startswith(path)]


class RequestHandler(http.server.BaseHTTPRequestHandler):
    def handle_any_method(self):
        self.body, self.time = self.rfile.read(int(self.headers.get("Content-Length", 0))), time.monotonic()
        self.status, body, headers = self.server.responder(self)
        self.server.requests.append(self)
        with contextlib.suppress(OSError):
            self.send_response(self.status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = handle_any_method

    def log_message(self, *_arguments):
        pass
