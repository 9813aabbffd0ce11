"""Sends the UDP datagrams of a libLogHelper benchmark.

Usage: log_sender.py PORT [ACTION[:NUMBER] ...], where each ACTION is a key of ACTIONS.
"""

import itertools
import os
import socket
import sys
import time

udp_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
iteration_count = error_count = 0
KERNEL_S = 0.01


def send_line(line):
    udp_socket.sendto(b"\x0e" + line.encode() + b"\n", ("127.0.0.1", int(sys.argv[1])))


def format_times():
    return f"KerTime:{KERNEL_S:.7f} AccTime:{iteration_count * KERNEL_S:.7f}"


def send_iterations(count, pause_s=KERNEL_S):
    """Report `count` iterations, or iterate forever if `count` is 0."""
    global iteration_count
    for _ in range(count) if count else itertools.count():
        time.sleep(pause_s)
        iteration_count += 1
        send_line(f"#IT {iteration_count - 1} {format_times()}")


def send_sdc(error_line_count):
    global error_count
    error_count += error_line_count
    for index in range(error_line_count):
        send_line(f"#ERR p: [{iteration_count}, {index}], r: 5.1645860671997070e+00, e: 1.4805815696716309e+01")
    send_line(f"#SDC Ite:{iteration_count} {format_times()} KerErr:{error_line_count} AccErr:{error_count}")


def send_bursts(count):
    """Report `count` SDCs of 500 error lines each, without pausing."""
    for _ in range(count):
        send_iterations(2, 0)
        send_sdc(500)


def send_info_forever(_):
    """Keep sending messages that report no progress."""
    while True:
        send_line("#INF still here")
        time.sleep(0.05)


def send_malformed_datagrams(_):
    datagrams = [
        b"",
        b"\x0d",
        b"\xff" * 60000,
        b"\x0d#",
        b"\x0d#IT",
        b"\x0d#IT 9 KerTime:nan AccTime:1e99",
        b"\x00#INF \x00\xc3",
    ]
    for datagram in [*datagrams, b"\x0d#SERVER_DUE:power cycle", b"\x0d#IT 99999999999999999999999 KerTime: AccTime:-"]:
        udp_socket.sendto(datagram, ("127.0.0.1", int(sys.argv[1])))


def send_from_other_address(_):
    other_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    other_socket.bind(("127.0.0.2", 0))
    other_socket.sendto(b"\x0d#SDC Ite:1 KerTime:1 AccTime:1 KerErr:1 AccErr:1\n", ("127.0.0.1", int(sys.argv[1])))


ACTIONS = {
    "iterate": send_iterations,
    "sdc": send_sdc,
    "bursts": send_bursts,
    "info_forever": send_info_forever,
    "malformed": send_malformed_datagrams,
    "other_address": send_from_other_address,
    "critical": lambda _: send_line("#ERR critical batch:0"),
    "failure": lambda _: send_line("#INF SETUP_ERROR:CUDA error: an illegal memory access"),
    "power": lambda _: send_line("#INF POWER_CYCLE_REQUEST"),
    "abort": lambda _: send_line("#ABORT too many errors per iteration"),
    "end": lambda _: send_line("#END"),
    "signal": lambda number: os.kill(os.getpid(), number),
}

send_line("#HEADER framework:toy size=64")
send_line("#BEGIN Y:1970 M:01 D:01 Time:00:00:07")
for action, _, number in (step.partition(":") for step in sys.argv[2:]):
    ACTIONS[action](int(number or 0))
