"""The home's own certificate authority, under which the proxy stands in for a server."""

import os
import ssl
import tempfile
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from workstead._egress.hosts import Host


def create(path: Path) -> None:
    """Of several processes that try at once, the first wins and all use its file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _named(f"Workstead proxy {os.urandom(4).hex()}")
    certificate = (
        _draft(name, name, key, days=30 * 365)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(signs_certificates=True), critical=True)
        .sign(key, hashes.SHA256())
    )
    path.parent.mkdir(0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(_pem(key, certificate))
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def context_for(path: Path, host: Host) -> ssl.SSLContext:
    """To answer as `host`, under the authority in `path`. Raises `ValueError` if that is damaged."""
    return _context(path.parent, path.read_bytes(), host, date.today())


@lru_cache(256)
def _context(folder: Path, authority: bytes, host: Host, day: date) -> ssl.SSLContext:
    signer, issuer = load_pem_private_key(authority, None), x509.load_pem_x509_certificate(authority)
    if not isinstance(signer, ec.EllipticCurvePrivateKey):
        raise ValueError("its key is of another kind")
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.DNSName(host) if isinstance(host, str) else x509.IPAddress(host)
    certificate = (
        _draft(_named(str(host)[:64]), issuer.subject, key, days=30)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    with tempfile.NamedTemporaryFile(dir=folder) as file:  # `ssl` takes a key in no other way
        file.write(_pem(key, certificate))
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        encipher_only=False,
        decipher_only=False,
    )


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate.public_bytes(Encoding.PEM)
