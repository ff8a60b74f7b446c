"""One side's TLS files."""

import ssl
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stoprule.policies.core.errors import InvalidArgumentError

MAX_PEM_BYTES = 16 * 2**20


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Paths of PEM files. A client needs none if a public authority vouches for the server."""

    ca: str | Path | None = None
    """The authorities that vouch for the other side."""
    cert: str | Path | None = None
    """This side's certificate, followed by its chain. A client needs one only for mutual TLS."""
    key: str | Path | None = None
    """The certificate's private key, with no passphrase."""

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise InvalidArgumentError("tls", "a certificate and its key must be given together")
        for path in (self.ca, self.cert, self.key):
            if path is not None:
                _check_size(path)
        self.load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))  # gRPC would only say that it cannot connect.

    def load(self, context: ssl.SSLContext) -> None:
        try:
            if self.ca is not None:
                context.load_verify_locations(self.ca)
        except (OSError, TypeError) as error:
            raise InvalidArgumentError("tls", f"cannot load the authorities in {self.ca}: {error}") from None
        try:
            if self.cert is not None:
                context.load_cert_chain(self.cert, self.key, password="")
        except (OSError, TypeError) as error:
            problem = f"cannot load {self.cert} and {self.key} as a certificate and its unencrypted key: {error}"
            raise InvalidArgumentError("tls", problem) from None

    def read(self) -> list[bytes | None]:
        """The authorities, the key and the certificate, which is the order in which gRPC takes them."""
        return [None if path is None else Path(path).read_bytes() for path in (self.ca, self.key, self.cert)]


def _check_size(path: str | Path) -> None:
    with suppress(OSError, TypeError):  # Loading it says what is wrong.
        found = Path(path).stat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_PEM_BYTES:
            raise InvalidArgumentError("tls", f"{path} must be a file of at most {MAX_PEM_BYTES // 2**20} MiB")
