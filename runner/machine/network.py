"""This host's addresses and routes."""

import socket
from contextlib import suppress
from ipaddress import ip_address

import psutil


def addresses() -> list[str]:
    """Return this host's IPv4 addresses that another host might reach."""
    return [
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == socket.AF_INET and not is_loopback(entry.address)
    ]


def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


def address_towards(host: str) -> str | None:
    """Return this host's address on the route to `host`."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))  # picks a route; nothing is sent
        return str(probe.getsockname()[0])
    return None


def interface_towards(host: str) -> str | None:
    address = address_towards(host)
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            return name
    return None
