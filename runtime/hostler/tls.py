"""TLS for a client, with the trust rules of Kubernetes' own programs."""

import os
import ssl
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hostler.errors import InputError


def tls_context(
    authority: bytes = b"", certificate: bytes = b"", key: bytes = b"", *, verify: bool = True
) -> ssl.SSLContext:
    """A client's TLS settings, from PEM data. With no `authority`, it trusts the system's. Raises
    `InputError`.

    It accepts the authorities that Go does, which ``ssl.create_default_context`` may not: an intermediate,
    or one with no key usage. On Linux it works on a read-only file system.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise InputError("the certificate authority holds no PEM certificate") from None
    else:
        context.load_default_certs()
    if certificate or key:
        try:
            with _private_file() as file:  # ssl takes a key only from a file
                file.write_bytes(certificate + b"\n" + key)
                context.load_cert_chain(file, password="")
        except ssl.SSLError:
            raise InputError("the client's certificate and key are not an unencrypted PEM pair") from None
        except OSError as error:
            raise InputError(f"cannot pass the client's key through a temporary file: {error}") from None
    return context


@contextmanager
def _private_file() -> Iterator[Path]:
    """In memory if the system can. One on disk is not held open, or Windows would not open it again."""
    with ExitStack() as cleanup:
        file = None
        if sys.platform == "linux":
            with suppress(AttributeError, OSError):
                descriptor = os.memfd_create("client.pem")
                cleanup.callback(os.close, descriptor)
                file = Path(f"/proc/self/fd/{descriptor}")
        if file is None or not file.exists():
            file = Path(cleanup.enter_context(TemporaryDirectory()), "client.pem")
        yield file
