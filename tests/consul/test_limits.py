"""The listing of our node is read as it arrives: a whole cluster fits, and a bomb does not."""

import gzip

import orjson
import pytest

from adapters.core.errors import Unavailable
from adapters.core.model import ObjectRef, OwnerMark
from adapters.registries import budget
from adapters.registries.consul.catalog import ConsulCatalog
from tests.consul.support import client_of
from tests.http.scripted import ScriptedServer, answer

MARK = OwnerMark("east", "default", "consul")
META = MARK.metadata(ObjectRef("Service", "shop", "cart"))
NO_CHECKS = answer(200, b"[]")


def services(count):
    one = orjson.dumps({"ID": "cart-@", "Service": "cart", "Meta": META, "Unread": "x" * 600})
    listed = b",".join(one.replace(b"@", b"%d" % number) for number in range(count))
    body = b'{"Node":{"Node":"svcmirror-east"},"Services":[%b]}' % listed
    return answer(200, gzip.compress(body, 1), Content_Encoding="gzip")


def records(*answers):
    with ScriptedServer(*answers) as server:
        return ConsulCatalog(client_of(server.url), MARK).records()


def test_a_whole_cluster_is_listed_with_one_copy_of_its_metadata():
    listed = records(services(150_000), NO_CHECKS)
    assert (len(listed), len({id(record.content.meta) for record in listed})) == (150_000, 1)


def test_records_beyond_the_memory_limit_fail_the_listing(monkeypatch):
    monkeypatch.setattr(budget, "MAX_KEPT_BYTES", 100_000)
    with pytest.raises(Unavailable, match="more than 100,000 bytes of memory"):
        records(services(1000), NO_CHECKS)


def test_gzip_that_unpacks_hugely_is_refused():
    bomb = gzip.compress(b" " * 1024 * 1024) * 1400
    with pytest.raises(Unavailable, match="more than 536,870,912 bytes"):
        records(answer(200, bomb, Content_Encoding="gzip"))


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"error":1}', b'{"Node":null,"Services":[{}]}', b'{"Node":null,"Serv']
)
def test_other_json_is_not_an_empty_node(body):
    with pytest.raises(Unavailable, match="that is not"):
        records(answer(200, body))
