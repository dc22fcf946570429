"""What a release has stored or logged, every later one must read. These values never change."""

import json

import pytest
from click.testing import CliRunner

from actors.cli.tree import tree
from adapters.core.model import Instance, ObjectRef, OwnerMark, record_id
from adapters.core.scope import shard_of

MARK = OwnerMark("east", "default", "eureka")
CART = ObjectRef("Service", "shop", "cart")

LOG = [
    {
        "msg": "snapshot started",
        "snapshot": 1,
        "path": "/",
        "role": "root",
        "state": "running",
        "age": 9,
    },
    {
        "msg": "snapshot part",
        "snapshot": 1,
        "parent": "/",
        "role": "mirror",
        "children": [["eureka", "active", 9, 0, None]],
    },
    {"msg": "snapshot finished", "snapshot": 1, "actors": 2},
    {"msg": "actor started", "path": "eureka/shop/cart", "role": "endpoint", "state": "running"},
    {"msg": "state changed", "path": "eureka/shop/cart", "role": "endpoint", "state": "holding"},
]


@pytest.mark.parametrize(
    ("name", "address", "frozen"),
    [
        ("cart", "10.1.2.3", "cart-10.1.2.3-8080-f9626ce79eb4"),
        ("cart", "fd00::1", "cart-fd00--1-8080-bbf129394b2c"),
        ("x" * 80, "10.1.2.3", "x" * 51 + "-3f7e6d06e7ae"),
    ],
)
def test_record_ids(name, address, frozen):
    assert record_id(MARK, Instance(CART, name, address, 8080)) == frozen


def test_the_mark():
    metadata = {
        "svcmirror-owner": "east",
        "svcmirror-installation": "default",
        "svcmirror-flow": "eureka",
        "svcmirror-source": "Service/shop/cart",
    }
    assert (MARK.metadata(CART), MARK.source_of(metadata)) == (metadata, CART)
    assert MARK.labels() == {
        "svcmirror/owner": "east",
        "svcmirror/installation": "default",
        "svcmirror/flow": "eureka",
    }


def test_shards_of_different_releases_agree_and_a_new_one_takes_only_its_share():
    keys = [f"shop/web-{number}" for number in range(1200)]
    assert [shard_of(key, 5) for key in keys[:10]] == [4, 4, 2, 1, 2, 3, 1, 1, 4, 1]
    moved_to = [shard_of(key, 6) for key in keys if shard_of(key, 6) != shard_of(key, 5)]
    assert set(moved_to) == {5}
    assert 150 < len(moved_to) < 250


def test_the_log(tmp_path):
    common = {"ts": "2026-12-25T08:48:45.474Z", "level": "info"}
    lines = "".join(
        json.dumps(common | event | {"run": "f78ca643"}, separators=(",", ":")) + "\n"
        for event in LOG
    )
    (log := tmp_path / "log").write_text(lines)
    (run,) = json.loads(CliRunner().invoke(tree, [str(log), "-o", "json"]).output)["runs"]
    (mirror,) = run["root"]["children"]
    assert (run["complete"], mirror["state"], mirror["age"]) == (True, "active", 9)
    assert [(c["path"], c["state"]) for c in mirror["children"]] == [
        ("eureka/shop/cart", "holding")
    ]
