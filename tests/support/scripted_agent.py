"""An independent implementation of the agent's side of docs/protocol.md, which sends only what a test specifies."""

import hashlib
import json
import os
import socket
import struct
import time

from nacl.bindings import crypto_aead_chacha20poly1305_ietf_decrypt as decrypt
from nacl.bindings import crypto_aead_chacha20poly1305_ietf_encrypt as encrypt

NS_PER_S = 10**9
LONG_TIMEOUTS = {"silence": "1h", "load": "1h", "hang": "1h"}  # A scripted agent sends no heartbeats.
SETUP = {"model": "m", "precision": "fp32", "batch": 1, "ecc": "off"}


class ScriptedAgent:
    def __init__(self, campaign, name="a", uptime_s=5000):
        self.campaign, self.name, self.agent_id = campaign, name, os.urandom(8).hex()
        self.offset_ns = uptime_s * NS_PER_S - time.monotonic_ns()
        self.sequence = 0

    def get_time_ns(self):
        """Return the simulated board's monotonic clock."""
        return time.monotonic_ns() + self.offset_ns

    def connect(self):
        """Perform the handshake, send the hello message, and return the daemon's reply."""
        key = bytes.fromhex(self.campaign.key_path.read_text())
        self.socket = socket.create_connection(("127.0.0.1", self.campaign.agent_port), timeout=20)
        self.reader = self.socket.makefile("rb")
        local_handshake = b"BEAMRIG1" + os.urandom(32)
        self.socket.sendall(local_handshake)
        remote_handshake = self.reader.read(40)
        self.send_key = hashlib.blake2b(b"\0" + local_handshake + remote_handshake, key=key, digest_size=32).digest()
        self.receive_key = hashlib.blake2b(b"\1" + remote_handshake + local_handshake, key=key, digest_size=32).digest()
        self.sent_frame_count = self.received_frame_count = 0
        self.send(type="hello", name=self.name, agent=self.agent_id, simulated=False, time_ns=self.get_time_ns())
        return self.receive()

    def close(self):
        self.reader.close()
        self.socket.close()

    def encode_frame(self, payload=b"", **body):
        """Return the next encrypted frame, with `body` as its JSON part and `payload` as its binary part."""
        ciphertext = encrypt(
            json.dumps(body).encode() + b"\0" + payload,
            None,
            struct.pack("<QI", self.sent_frame_count, 0),
            self.send_key,
        )
        self.sent_frame_count += 1
        return struct.pack("<I", len(ciphertext)) + ciphertext

    def send(self, **body):
        self.socket.sendall(self.encode_frame(**body))

    def receive(self):
        (length,) = struct.unpack("<I", self.reader.read(4))
        plaintext = decrypt(
            self.reader.read(length), None, struct.pack("<QI", self.received_frame_count, 0), self.receive_key
        )
        self.received_frame_count += 1
        return json.loads(plaintext.split(b"\0")[0])

    def send_record(self, kind, time_ns, **fields):
        """Send a record of type `kind` with the next sequence number."""
        self.sequence += 1
        self.send(type=kind, sequence=self.sequence, time_ns=time_ns, **fields)

    def begin_run(self, time_ns, **setup):
        """Send the "started" and "ready" records of a run. `setup` overrides fields of SETUP."""
        command = {"workload": "w", "arguments": ["--bundle", "none.bundle", "--threads=1"]}
        self.send_record("started", time_ns, order=command, pid=4242)
        self.send_record("ready", time_ns, setup={**SETUP, **setup})

    def wait_for_command(self):
        """Return the next message from the daemon that is not an acknowledgement."""
        while (message := self.receive())["type"] == "ack":
            pass
        return message

    def wait_for_commit(self):
        """Wait until the daemon acknowledges every record sent so far."""
        while self.receive().get("committed", 0) < self.sequence:
            pass


def build_progress(start_ns, iterations, iteration_s=1.0, duty=1.0):
    """Return the `progress` array for `iterations` consecutive iterations of ten steps each, starting at `start_ns`."""
    iteration_ns = round(iteration_s * NS_PER_S)
    end_ns = start_ns + iterations * iteration_ns
    busy_ns = round(duty * iterations * iteration_ns)
    return [iterations, busy_ns, 10 * iterations, iteration_ns // 10, start_ns, start_ns + iteration_ns, end_ns, end_ns]


def start_scripted_run(campaign, name="a"):
    """Connect a scripted agent for the board `name`, begin a run, and return the agent."""
    agent = ScriptedAgent(campaign, name)
    agent.connect()
    agent.run_start_ns = agent.get_time_ns()
    agent.begin_run(agent.run_start_ns)
    return agent


def send_sdcs(agent, count=1, age_s=0, **details):
    """Send `count` SDCs dated `age_s` seconds ago, and wait for their commit. Events older than 150 s are final."""
    for _ in range(count):
        agent.send_record(
            "sdc",
            agent.get_time_ns() - round(age_s * NS_PER_S),
            iteration=agent.sequence,
            **{"wrong_values": 1, **details},
        )
    agent.wait_for_commit()
