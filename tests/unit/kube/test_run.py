import pytest

from muster.web.probes import ListenError, listen


@pytest.mark.parametrize(
    "address", ["", "8080", "127.0.0.1:", "127.0.0.1:x", "127.0.0.1:65536", "127.0.0.1:-1"]
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ListenError, match="expected HOST:PORT"):
        listen(address)
