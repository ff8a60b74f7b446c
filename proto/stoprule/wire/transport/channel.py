"""Channel options. The two sides must agree: a server drops a client that pings more often than it allows."""

import re

MAX_MESSAGE_BYTES = 64 * 2**20
TOKEN = re.compile(r"[!-~]{1,1024}")
"""What a header can carry."""
FEATURES_HEADER = "stoprule-features"
"""Names the features that a caller knows, with commas between them."""

_BOTH = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]

SERVER_OPTIONS = [
    *_BOTH,
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.so_reuseport", 0),  # Otherwise a second server binds the same port and takes half the calls.
]

CLIENT_OPTIONS = [
    *_BOTH,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),  # A new client must not inherit another's wait to reconnect.
]
