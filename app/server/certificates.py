"""A certificate authority of the hub's own, and a server certificate from it."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from app.model.names import LOOPBACK
from app.private_files import write_private

PEM = serialization.Encoding.PEM
LIFE_DAYS = 365
AUTHORITY_DAYS = 3650


def issue(folder: Path, names: Iterable[str]) -> bytes:
    """Writes `server.pem`, with its key, for these names. Returns the authority's certificate."""
    authority, authority_key = _authority(folder / "ca.pem")
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _builder("Berth", key, days=LIFE_DAYS)
        .issuer_name(authority.subject)
        .add_extension(
            x509.SubjectAlternativeName(map(_general_name, dict.fromkeys([*LOOPBACK, *names]))), False
        )
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False)
        .sign(authority_key, hashes.SHA256())
    )
    write_private(folder / "server.pem", _pem(certificate, key))
    return authority.public_bytes(PEM)


def _authority(file: Path) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    """One that nears its end is renewed with the same key, so kubeconfigs with the old one work until then."""
    if file.exists():
        key = serialization.load_pem_private_key(file.read_bytes(), None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError(f"{file} was not made by Berth")
        authority = x509.load_pem_x509_certificate(file.read_bytes())
        if days_left(authority) > LIFE_DAYS:
            return authority, key
    else:
        key = ec.generate_private_key(ec.SECP256R1())
    authority = (
        _builder("Berth CA", key, days=AUTHORITY_DAYS)
        .issuer_name(_name("Berth CA"))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
        .add_extension(x509.KeyUsage(True, False, False, False, False, True, True, False, False), True)
        .sign(key, hashes.SHA256())
    )
    write_private(file, _pem(authority, key))
    return authority, key


def days_left(certificate: x509.Certificate) -> float:
    return (certificate.not_valid_after_utc - datetime.now(UTC)) / timedelta(days=1)


def names_in(certificate: x509.Certificate) -> list[str]:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            return [
                str(each.value) for each in extension.value if isinstance(each, x509.DNSName | x509.IPAddress)
            ]
    return []


def _builder(name: str, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode())


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> bytes:
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(PEM) + private
