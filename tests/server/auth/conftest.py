from types import SimpleNamespace

import pytest
import trustme

from stoprule.client import Tls


@pytest.fixture(scope="session")
def identities(tmp_path_factory):
    """The TLS files of a server, of a client, and of a stranger whose certificate another authority issued."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")

    def issue(name, issuer):
        leaf, cert, key = issuer.issue_cert("127.0.0.1"), folder / f"{name}.pem", folder / f"{name}.key"
        leaf.cert_chain_pems[0].write_to_path(cert)
        leaf.private_key_pem.write_to_path(key)
        return Tls(ca=folder / "ca.pem", cert=cert, key=key)

    return SimpleNamespace(
        server=issue("server", authority), client=issue("client", authority), stranger=issue("stranger", trustme.CA())
    )
