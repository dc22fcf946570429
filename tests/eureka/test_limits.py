"""A reply costs bounded memory, however it is built, and a large real registry still fits."""

import gzip
import subprocess
import sys
import zlib

import orjson
import pytest

from adapters.core.errors import Unavailable
from tests.http.scripted import answer

MIB = 1024 * 1024
MARK = (
    b'"svcmirror-owner":"o","svcmirror-installation":"i","svcmirror-flow":"f",'
    b'"svcmirror-source":"Service/shop/cart"'
)
HEAD, TAIL = b'{"applications":{"application":[{"name":"A","instance":[', b"null]}]}}"
LIST_AND_REPORT = """
import re, sys
from adapters.core.errors import Unavailable
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.registry import EurekaRegistry
from adapters.core.write_fence import WriteFence
from adapters.core.model import OwnerMark

client = EurekaClient(sys.argv[1], option="--to-eureka", fence=WriteFence(), timeout=300)
try:
    print(len(EurekaRegistry(client, OwnerMark("o", "i", "f")).records()))
except Unavailable as error:
    print(error)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def packed(*parts):
    packer = zlib.compressobj(1, wbits=31)
    body = b"".join(packer.compress(piece) for part in parts for piece in part) + packer.flush()
    return answer(200, body, Content_Encoding="gzip")


def list_in_a_process(serve, reply, nodes):
    """What came of it, and the peak of resident memory in MiB."""
    answers = [answer(), reply] if nodes > 1 else [reply]  # Several are contacted first.
    urls = ",".join(f"{serve(*answers).url}/eureka" for _ in range(nodes))
    output = subprocess.check_output([sys.executable, "-c", LIST_AND_REPORT, urls], text=True)
    result, peak = output.splitlines()
    return result, int(peak) / 1024


def ours(number, metadata):
    return b'{"instanceId":"%d","metadata":{%b,%b}},' % (number, MARK, metadata)


def tiny_keys(number):
    return b",".join(b'"%x":"%x."' % (n, n) for n in range(number * 20_000, (number + 1) * 20_000))


HOSTILE = {
    "long": (lambda: [b'{"a":"%b"},' % (b"x" * 10**6)] * 540, "more than 536,870,912 bytes"),
    "nested lists": (lambda: [b'{"a":[', *[b"[[]]," * (MIB // 5)] * 8], "an entry of over"),
    "empty instances": (lambda: [b"null," * (MIB // 5)] * 120, "more than 1,000,000 entries"),
    "tiny keys": (lambda: (ours(n, tiny_keys(n)) for n in range(100)), "bytes of memory"),
    "wide text": (
        lambda: (ours(n, f'"a":"😀{n}{"x" * 10**6}"'.encode()) for n in range(130)),
        "bytes of memory",
    ),
}


@linux_only
@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_listing_on_every_node_is_refused_within_bounded_memory(serve, kind):
    instances, cause = HOSTILE[kind]
    result, peak = list_in_a_process(serve, packed([HEAD], instances(), [TAIL]), nodes=2)
    assert result.count(cause) == 2
    assert peak < 400


@linux_only
def test_a_whole_cluster_is_listed(serve, registry, instance):
    record = registry("http://127.0.0.1/eureka").shape(instance._replace(name="APP", address="IP"))
    labels = {f"app.kubernetes.io/label-{k}": f"value-APP-{k}" for k in range(12)}
    metadata = labels | {"pod": "APP-IP"} | orjson.loads(b"{%b}" % MARK)
    stored = record.content.to_json(record.id, 1) | {"metadata": metadata, "added": "x" * 500}
    template = orjson.dumps(stored) + b","
    instances = (
        template.replace(b"APP", b"app-%d" % (n // 20)).replace(b"IP", b"10.1.%d" % n)
        for n in range(150_000)
    )

    result, peak = list_in_a_process(serve, packed([HEAD], instances, [TAIL]), nodes=1)
    assert result == "150000"
    assert peak < 320


def test_a_listing_returns_the_callers_own_object_for_an_unchanged_record(
    eureka_fake, registry, instance
):
    target = registry(eureka_fake.url)
    same, other = (target.shape(instance._replace(port=port)) for port in (1, 2))
    target.register_all([same, other])
    edited = other._replace(content=other.content._replace(vip="edited"))
    target.reuse_records({same.id: same, other.id: edited}.get)
    listed = {record.id: record for record in target.records()}
    assert listed[same.id] is same
    assert listed[other.id] == other


@pytest.mark.parametrize("verb", ["register", "renew", "deregister", "ping", "deregistered"])
def test_every_other_call_has_a_smaller_limit(serve, registry, instance, verb):
    limit = 32 * MIB if verb == "deregistered" else MIB
    bomb = answer(200, gzip.compress(b" " * (limit + 1), 1), Content_Encoding="gzip")
    target = registry(f"{serve(bomb).url}/eureka")
    record = target.shape(instance)
    arguments = {"ping": [], "deregistered": [[record]]}.get(verb, [record])
    with pytest.raises(Unavailable, match=f"more than {limit:,} bytes"):
        getattr(target, verb)(*arguments)


def test_a_node_whose_listing_breaks_off_adds_nothing(serve, eureka_fake, registry, instance):
    target = registry(eureka_fake.url)
    target.register(real := target.shape(instance))
    ghost = target.shape(instance._replace(port=1))
    broken = serve(answer(200, HEAD + orjson.dumps(ghost.content.to_json(ghost.id, 1))))
    assert registry(f"{broken.url}/eureka,{eureka_fake.url}").records() == [real]
