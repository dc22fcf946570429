"""A private CA without key identifiers, which Python 3.13 and later refuse by default."""

import pytest

from adapters.core.errors import Unavailable
from adapters.core.write_fence import WriteFence
from adapters.http.client import HttpClient
from adapters.http.tls import Tls
from tests.harness.support.old_authority import old_authority
from tests.http.scripted import ScriptedServer, answer


@pytest.mark.usefixtures("each_transport")
def test_it_is_trusted_and_still_verified(tmp_path):
    (ours, tls), (other, _) = old_authority(tmp_path / "ours"), old_authority(tmp_path / "other")

    def status(ca_file, name=None):
        trust = Tls(ca_file=str(ca_file), server_name=name)
        return (
            HttpClient(server.url, option="--x", fence=WriteFence(), tls=trust, timeout=60)
            .request("GET", "/")
            .status
        )

    with ScriptedServer(answer(200), tls=tls) as server:
        assert status(ours) == 200
        for wrong in ((other,), (ours, "another")):
            with pytest.raises(Unavailable, match="not trusted"):
                status(*wrong)
