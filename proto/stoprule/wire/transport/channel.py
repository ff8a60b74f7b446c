"""Channel options. The two sides must agree: a server drops a client that pings more often than it allows."""

import re
from ipaddress import ip_address

MAX_MESSAGE_BYTES = 64 * 2**20
TOKEN = re.compile(r"[!-~]{1,1024}")
"""What a header can carry."""
HEALTH_CHECK = "/grpc.health.v1.Health/Check"

_BOTH = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_permit_without_calls", 1),
]

SERVER_OPTIONS = [
    *_BOTH,
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.so_reuseport", 0),  # Otherwise a second server binds the same port and takes half the calls.
]

CLIENT_OPTIONS = [
    *_BOTH,
    # A silent connection is replaced after these two together. Which of the two time-outs gRPC heeds varies by version.
    ("grpc.keepalive_time_ms", 10_250),
    ("grpc.keepalive_timeout_ms", 3_500),
    ("grpc.http2.ping_timeout_ms", 3_500),
    ("grpc.min_reconnect_backoff_ms", 7_000),  # Despite its name, how long a new connection may stay silent.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),  # A new client must not inherit another's wait to reconnect.
]


def client_options(address: str) -> list[tuple[str, int]]:
    """gRPC sends even loopback to the proxy that `https_proxy` names, where it would mean another machine."""
    host = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/)?|:\d+$", "", address)
    is_here = is_loopback(host) or host in ("0.0.0.0", "[::]")
    return [*CLIENT_OPTIONS, ("grpc.enable_http_proxy", 0)] if is_here else CLIENT_OPTIONS


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
