"""An authority, and the certificates that it issues."""

from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
)

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
ISSUER_KEY = ec.generate_private_key(ec.SECP256R1())


def issue(path: Path, name: str, rsa_bits: int | None = None) -> bytes:
    """Renames a new certificate and its key over `path`, and returns the certificate's DER."""
    key: Key
    if rsa_bits:
        key = rsa.generate_private_key(65537, rsa_bits)
    else:
        key = ec.generate_private_key(ec.SECP256R1())
    certificate = sign(name, key, x509.SubjectAlternativeName([x509.DNSName(name)]))
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    draft = path.with_name(".draft")
    draft.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
    draft.rename(path)
    return certificate.public_bytes(Encoding.DER)


@cache
def authority() -> bytes:
    """As PEM."""
    return sign("authority", ISSUER_KEY, x509.BasicConstraints(True, 0)).public_bytes(Encoding.PEM)


def sign(name: str, key: Key, extension: x509.ExtensionType) -> x509.Certificate:
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(seconds=1),
        not_valid_after=now + timedelta(days=90),
    )
    return builder.add_extension(extension, critical=False).sign(ISSUER_KEY, SHA256())
