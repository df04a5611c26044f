"""Throwaway keys and certificates for one control plane."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_credentials(directory: Path) -> None:
    """Writes ca.crt, a certificate for loopback (server.crt, server.key), and accounts.key to sign tokens."""
    authority, server, accounts = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    loopback = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
    certificates = {
        "ca": _certificate("ca", authority, authority)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True),
        "server": _certificate("server", server, authority).add_extension(
            x509.SubjectAlternativeName(loopback), critical=False
        ),
    }
    pem = serialization.Encoding.PEM
    for name, unsigned in certificates.items():
        (directory / f"{name}.crt").write_bytes(unsigned.sign(authority, hashes.SHA256()).public_bytes(pem))
    for name, key in {"server": server, "accounts": accounts}.items():
        (directory / f"{name}.key").write_bytes(
            key.private_bytes(
                pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
        )


def _certificate(
    name: str, key: ec.EllipticCurvePrivateKey, authority: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .issuer_name(_name("ca"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False
        )
    )


def _name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"muster-sandbox-{name}")])
