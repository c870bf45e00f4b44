import os
import ssl
import tempfile
from contextlib import suppress

import pytest
import trustme

from hostler import tls_context


def handshake(client, server):
    """The client's certificate, as the server sees it."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname="server.test"), server.wrap_bio(up, down, True)
    for end in ends * 2:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends[1].getpeercert()


@pytest.mark.parametrize("system", ["read-only", "without files in memory"])
def test_a_client_certificate_and_an_intermediate_authority(monkeypatch, tmp_path, system):
    root, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    intermediate, ours = root.create_child_ca(), root.issue_cert("client.test")
    intermediate.issue_cert("server.test").configure_cert(server)
    root.configure_trust(server)
    server.verify_mode = ssl.CERT_REQUIRED
    if system != "read-only":
        monkeypatch.delattr(os, "memfd_create", raising=False)
    elif not (hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")):
        pytest.skip("it needs Linux, and a Python that has memfd_create, as conda's has not")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing" if system == "read-only" else tmp_path))
    pair = ours.cert_chain_pems[0].bytes(), ours.private_key_pem.bytes()
    seen = handshake(tls_context(intermediate.cert_pem.bytes(), *pair), server)
    assert seen["subjectAltName"] == (("DNS", "client.test"),)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(tls_context(trustme.CA().cert_pem.bytes(), *pair), server)
