from types import SimpleNamespace

import pytest
import trustme

from stoprule.client import Tls


@pytest.fixture
def tokens(tmp_path):
    """A token file. Each token is "token-for-tests-" and then its scope, or "shop" for an admin with a prefix."""
    entries = {scope: f'scopes = ["{scope}"]' for scope in ("read", "report", "admin")}
    entries["shop"] = 'scopes = ["admin"]\nprefix = "shop_é/"'
    path = tmp_path / "tokens.toml"
    text = "".join(f'[[tokens]]\ntoken = "token-for-tests-{who}"\n{rest}\n' for who, rest in entries.items())
    path.write_text(text, encoding="utf-8")
    return path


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
