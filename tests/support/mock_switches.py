"""Mock HTTP power switches on the loopback interface, written from vendors' and users' protocol descriptions.

Each handle_* function implements one protocol and returns the response body.
"""

import base64
import hashlib
import http.server
import json
import re
import threading
import time
from urllib.parse import parse_qs, urlsplit

USER, PASSWORD = "operator", "p&ss w0rd%"


def handle_lindy(switch, method, path, query, body, headers):
    if path == "/status.xml":
        return f"<response><pot0>{',' * 10}{''.join(f'{int(on)},' for on in switch.outlets.values())}</pot0></response>"
    assert path in ("/ons.cgi", "/offs.cgi") and re.fullmatch("[01]{24}", query["led"])
    for outlet, digit in enumerate(query["led"], 1):
        if digit == "1":
            switch.set_outlet(outlet, path == "/ons.cgi")
    return "ok"


def handle_iocontrol(switch, method, path, query, body, headers):
    assert (method, path) == ("POST", "/tgi/iocontrol.tgi")
    index, state = re.fullmatch(r"P6(\d)=(On|Off)", body).groups()
    switch.set_outlet(int(index) + 1, state == "On")
    return "ok"


def handle_netio(switch, method, path, query, body, headers):
    assert path == "/netio.json"
    for output in json.loads(body)["Outputs"] if method == "POST" else []:
        switch.set_outlet(output["ID"], {0: False, 1: True}[output["Action"]])
    return {"Outputs": [{"ID": outlet, "State": int(on), "Action": 6} for outlet, on in switch.outlets.items()]}


def handle_digital_loggers(switch, method, path, query, body, headers):
    outlet = int(re.fullmatch(r"/restapi/relay/outlets/=(\d+)/state/", path)[1]) + 1
    if method == "GET":
        return [switch.outlets[outlet]]
    assert (method, headers["X-CSRF"]) == ("PUT", "x")
    switch.set_outlet(outlet, {"value=true": True, "value=false": False}[body])
    return ""


def handle_shelly(switch, method, path, query, body, headers):
    outlet = int(re.fullmatch(r"/relay/(\d+)", path)[1]) + 1
    if body:
        switch.set_outlet(outlet, {"turn=on": True, "turn=off": False}[body])
    return {"ison": switch.outlets[outlet]}


def handle_shelly_rpc(switch, method, path, query, body, headers):
    assert (method, path) == ("POST", "/rpc")
    call = json.loads(body)
    outlet = call["params"]["id"] + 1
    if call["method"] == "Switch.Set":
        switch.set_outlet(outlet, call["params"]["on"])
        return {"id": call["id"], "result": {"was_on": None}}
    assert call["method"] == "Switch.GetStatus"
    return {"id": call["id"], "result": {"output": switch.outlets[outlet]}}


def handle_tasmota(switch, method, path, query, body, headers):
    assert path == "/cm"
    if (query["user"], query["password"]) != (USER, PASSWORD):
        return {"WARNING": "Need user=<username>&password=<password>"}
    outlet, state = re.fullmatch(r"Power(\d+)(?: (on|off))?", query["cmnd"]).groups()
    if state:
        switch.set_outlet(int(outlet), state == "on")
    return {f"POWER{outlet}": "ON" if switch.outlets[int(outlet)] else "OFF"}


def handle_custom_http(switch, method, path, query, body, headers):
    assert headers["X-Rack"] == "left"
    outlet = int(path.split("/")[-1])
    if method == "PATCH":
        switch.set_outlet(outlet, json.loads(body)["live"])
    return "socket is live" if switch.outlets[outlet] else "socket is dead"


CUSTOM_HTTP_SETTINGS = {
    "on": 'PATCH /sockets/{outlet} {"live": true}',
    "off": 'PATCH /sockets/{outlet} {"live": false}',
    "state": "GET /sockets/{outlet}",
    "on_text": "is live",
    "header": "X-Rack: left",
}
# Maps each switch type to its request handler and its HTTP authentication scheme.
SWITCH_TYPES = {
    "lindy": (handle_lindy, "basic"),
    "iocontrol": (handle_iocontrol, None),
    "netio": (handle_netio, "basic"),
    "digital-loggers": (handle_digital_loggers, "md5"),
    "shelly": (handle_shelly, "basic"),
    "shelly-rpc": (handle_shelly_rpc, "sha256"),
    "tasmota": (handle_tasmota, None),
    "http": (handle_custom_http, "basic"),
}


class RequestHandler(http.server.BaseHTTPRequestHandler):
    def is_authorized(self, auth_scheme):
        authorization = self.headers["Authorization"] or ""
        if auth_scheme in (None, "basic"):
            return (
                not auth_scheme or authorization == "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
            )

        def compute_digest(*parts):
            return hashlib.new(auth_scheme, ":".join(parts).encode()).hexdigest()

        fields = {key: value.strip('"') for key, value in re.findall(r'(\w+)=("[^"]*"|[^,]*)', authorization)}
        return "cnonce" in fields and fields["response"] == compute_digest(
            compute_digest(USER, "switch", PASSWORD),
            "n0nce",
            fields["nc"],
            fields["cnonce"],
            "auth",
            compute_digest(self.command, self.path),
        )

    def do_GET(self):
        switch, url = self.server.switch, urlsplit(self.path)
        handle_request, auth_scheme = SWITCH_TYPES[switch.switch_type]
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        switch.responsive.wait(60)
        if not self.is_authorized(auth_scheme):
            algorithm = {"md5": "MD5", "sha256": "SHA-256"}.get(auth_scheme)
            challenge = (
                f'Digest realm="switch", nonce="n0nce", qop="auth", algorithm={algorithm}' if algorithm else "Basic"
            )
            return self.respond(401, "", {"WWW-Authenticate": challenge})
        if switch.pending_error_count > 0:
            switch.pending_error_count -= 1
            return self.respond(500, "", {})
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        content = handle_request(switch, self.command, url.path, query, body, self.headers)
        return self.respond(200, content if isinstance(content, str) else json.dumps(content), {})

    do_POST = do_PUT = do_PATCH = do_GET

    def respond(self, status, content, headers):
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *_arguments):
        pass


class MockSwitch:
    """A switch with eight outlets, all initially on. `settings` is its entry for the campaign file.

    To simulate faults, set `pending_error_count` (HTTP 500 responses), set `is_relay_stuck`, or clear `responsive`.
    `changes` lists (outlet, on, monotonic time), and `on_change(outlet, on)` is called for each change.
    """

    def __init__(self, switch_type, directory, name="s", **settings):
        self.switch_type, self.outlets, self.changes = switch_type, dict.fromkeys(range(1, 9), True), []
        self.pending_error_count, self.is_relay_stuck, self.responsive = 0, False, threading.Event()
        self.on_change = lambda outlet, on: None
        self.responsive.set()
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler)
        self.server.switch = self
        # An invalid request raises in its handler and gets no response, which fails the test.
        self.server.handle_error = lambda *_arguments: None
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        (directory / f"{name}.password").write_text(PASSWORD + "\n")
        url = f"http://127.0.0.1:{self.server.server_port}/"
        self.settings = {
            "name": name,
            "type": switch_type,
            "url": url,
            "user": USER,
            "password_file": f"{name}.password",
        }
        self.settings |= (CUSTOM_HTTP_SETTINGS if switch_type == "http" else {}) | settings

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        self.responsive.set()
        self.server.shutdown()
        self.server.server_close()

    def set_outlet(self, outlet, on):
        if self.outlets[outlet] != on and not self.is_relay_stuck:
            self.outlets[outlet] = on
            self.changes.append((outlet, on, time.monotonic()))
            self.on_change(outlet, on)

    def get_history(self):
        """Return (outlet, on) for each state change, in order."""
        return [(outlet, on) for outlet, on, _ in self.changes]
