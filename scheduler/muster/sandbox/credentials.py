"""Throwaway keys and certificates for one control plane."""

from pathlib import Path

import trustme

# Where pods look for the API server: the first address of the range for Services.
SERVICE_ADDRESS = "10.0.0.1"


def write_credentials(directory: Path) -> None:
    """Writes ca.crt, a certificate for loopback (server.crt, server.key), and accounts.key to sign tokens."""
    authority = trustme.CA(organization_name="muster-sandbox")
    server = authority.issue_cert("127.0.0.1", "localhost", SERVICE_ADDRESS)
    files = {
        "ca.crt": authority.cert_pem,
        "server.crt": server.cert_chain_pems[0],
        "server.key": server.private_key_pem,
        "accounts.key": authority.issue_cert("accounts").private_key_pem,
    }
    for name, pem in files.items():
        (directory / name).write_bytes(pem.bytes())
