"""From a real gRPC server's reflection to a descriptor set, with a real Envoy as the judge."""

import pytest
import trustme
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from adapters.controllers.transcoding import envoy
from adapters.controllers.transcoding.annotations import Exposure
from adapters.controllers.transcoding.channel import Address, ChannelConfig, Security, Unreachable
from adapters.controllers.transcoding.descriptors import describe_api
from adapters.core.errors import Rejected
from tests.harness.servers.envoy import refusal
from tests.harness.servers.grpc_server import BARE, V1, V1ALPHA, compile_protos, shop
from tests.harness.support.waiting import TIMEOUT
from tests.transcoding.workloads import routes_in


def reflect(server, security=None, server_name="", authority="", timeout=TIMEOUT, **exposure):
    config = ChannelConfig(
        Address(server.host, server.port), security or Security(), authority, server_name
    )
    return describe_api(config, Exposure(server.port, **exposure), timeout)


def problem_of(server, **options):
    with pytest.raises(Rejected) as raised:
        reflect(server, **options)
    return raised.value.problem


def files_of(api):
    return FileDescriptorSet.FromString(api.descriptors).file


def test_methods_keep_their_own_rule_and_the_others_get_a_post(grpc_server):
    assert routes_in(reflect(grpc_server(), prefix="/api").descriptors) == {
        "Hello": ("post", "/api/shop.Cart/Hello", "*"),
        "Count": ("post", "/api/shop.Cart/Count", "*"),
        "Shelf": ("get", "/v1/shelves/{id}", ""),
        "Wipe": ("post", "/api/shop.Admin/Wipe", "*"),
    }


def test_service_without_a_package_has_no_dot_in_its_path(grpc_server):
    api = reflect(grpc_server(BARE), prefix="/api")
    assert routes_in(api.descriptors) == {"Do": ("post", "/api/Bare/Do", "*")}


@pytest.mark.parametrize("versions", [(V1,), (V1ALPHA,), (V1, V1ALPHA)])
def test_either_version_is_understood_and_neither_is_exposed(grpc_server, versions):
    server = grpc_server(versions=versions)
    assert reflect(server).services == ("shop.Admin", "shop.Cart")
    assert server.reflections == 1


def test_reflection_stays_hidden_even_when_included(grpc_server):
    assert reflect(grpc_server(), include=("shop.Cart", V1ALPHA)).services == ("shop.Cart",)


def test_exclude_list_may_be_longer_than_the_service_list(grpc_server):
    api = reflect(grpc_server(BARE, versions=(V1,)), exclude=("Bare", V1, V1ALPHA))
    assert api == envoy.Api(b"", ())


def test_same_server_gives_the_same_bytes(grpc_server):
    first, second = grpc_server(), grpc_server()
    second.listed.reverse()
    assert reflect(first) == reflect(second)


def test_service_left_out_costs_no_bytes_and_cannot_fail_the_rest(grpc_server):
    server = grpc_server(shop() | BARE)
    server.withhold("shop/types.proto")
    assert [file.name for file in files_of(reflect(server, include=("Bare",)))] == ["bare.proto"]


def test_comments_are_dropped(grpc_server):
    def comment(file):
        file.source_code_info.location.add(leading_comments="internal remark")
        return file

    server = grpc_server()
    server.alter = comment
    assert b"internal remark" not in reflect(server).descriptors


@pytest.mark.parametrize("option", ["include", "exclude"])
def test_unknown_service_in_a_list_is_named_with_the_choices(grpc_server, option):
    problem = problem_of(grpc_server(), **{option: ("shop.Cart", "shop.Crat")})
    assert problem.cause.startswith(f"{option}-grpc-services names shop.Crat,")
    assert problem.mend == "choose among shop.Admin, shop.Cart"


@pytest.mark.parametrize("name", ["shop/types.proto", "google/protobuf/descriptor.proto"])
def test_import_that_reflection_cannot_supply_is_named(grpc_server, name):
    server = grpc_server()
    server.withhold(name)
    assert f"cannot supply {name}, which" in problem_of(server).cause


def test_listed_service_without_a_file_is_named(grpc_server):
    server = grpc_server()
    server.listed.append("shop.Ghost")
    assert "lists shop.Ghost, but" in problem_of(server).cause


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.dependency.append("shop/shop.proto"), "import one another"),
        (lambda file: file.message_type.add(name="Cart"), "shop.Cart"),
        (lambda file: file.message_type.pop(), "shop.Answer"),
    ],
    ids=["cycle", "symbol twice", "unknown type"],
)
def test_set_that_does_not_load_is_refused(grpc_server, damage, cause):
    def alter(file):
        if file.name == "shop/types.proto":
            damage(file)
        return file

    server = grpc_server()
    server.alter = alter
    problem = problem_of(server)
    assert problem.reason == "BadDescriptors"
    assert cause in problem.cause


def test_server_without_reflection_is_told_from_one_that_is_down(grpc_server):
    server = grpc_server(versions=())
    assert problem_of(server).reason == "NoReflection"
    server.stop()
    assert problem_of(server).reason == "ReflectionUnreachable"


def test_hung_server_meets_the_deadline(grpc_server):
    server = grpc_server()
    server.answering.clear()
    assert "did not answer within 0.2s" in problem_of(server, timeout=0.2).cause


@pytest.mark.parametrize("host", ["", "temporary.shop.svc"], ids=["direct", "routed"])
def test_tls_checks_the_issuer_and_the_name(grpc_server, tmp_path, host):
    authority, ca_file = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    server = grpc_server(tls=authority.issue_cert("cart.shop.svc"))
    trusting = Security.of(plaintext=False, tls=False, ca_file=str(ca_file))

    assert "shop.Cart" in reflect(server, trusting, "cart.shop.svc", host).services
    with pytest.raises(Unreachable, match="in TLS"):
        reflect(server, trusting, "other.shop.svc", host)
    with pytest.raises(Unreachable, match=r"in plaintext.* TLS, "):
        reflect(server, Security(), "cart.shop.svc", host)


def test_demand_for_tls_never_falls_back_to_plaintext(grpc_server):
    server = grpc_server()
    with pytest.raises(Unreachable):
        reflect(server, Security.of(plaintext=False, tls=True, ca_file=None))
    assert server.reflections == 0


@pytest.mark.server
def test_envoy_loads_our_order_and_not_the_one_that_reflection_gives(grpc_server, tmp_path):
    api = reflect(grpc_server())
    names = [file.name for file in files_of(api)]
    assert sorted(names) == sorted(compile_protos(shop()))
    assert not refusal(envoy.transcoder(api, Exposure(1)), tmp_path)

    importers_first = FileDescriptorSet(file=reversed(files_of(api))).SerializeToString()
    unordered = api._replace(descriptors=importers_first)
    assert refusal(envoy.transcoder(unordered, Exposure(1)), tmp_path)


@pytest.mark.server
def test_envoy_loads_a_filter_with_every_service_left_out(grpc_server, tmp_path):
    api = reflect(grpc_server(BARE), exclude=("Bare",))
    assert not refusal(envoy.transcoder(api, Exposure(1)), tmp_path)


GOOD_RULES = [
    'get: "/"',
    'get: "/a/{id}/b:verb"',
    'get: "/a/{user_name=x/*/y/**}"',
    'get: "/b/**/c"',
    'get: "/c/{inner.id}/{nothing}"',
    'post: "/d" body: "inner.inner"',
    'post: "/e" body: "userName"',
    'custom: { kind: "HEAD" path: "/f" }',
    'get: "/g" additional_bindings { get: "/h" }',
    'get: "/i" response_body: "*"',
]
BAD_RULES = [
    'get: ""',
    'get: "a"',
    'get: "/a/"',
    'get: "/a//b"',
    'get: "/a/{id"',
    'get: "/a/{id}b"',
    'get: "/a/{id={inner}}"',
    'get: "/a/**/{id}"',
    'get: "/a:b/c"',
    'get: "/a" additional_bindings { get: "b" }',
    'post: "/a" body: "nothing"',
    'post: "/a" body: "id.deeper"',
    'get: "/a" response_body: "reply_text"',
]


def with_rules(rules):
    return shop(
        "".join(
            f"rpc M{number}(Query) returns (Answer) {{ option (google.api.http) = {{ {rule} }}; }}"
            for number, rule in enumerate(rules)
        )
    )


@pytest.mark.server
def test_unusual_rules_that_envoy_loads_are_kept(grpc_server, tmp_path):
    api = reflect(grpc_server(with_rules(GOOD_RULES)))
    assert not refusal(envoy.transcoder(api, Exposure(1)), tmp_path)


@pytest.mark.server
@pytest.mark.parametrize("rule", BAD_RULES)
def test_rule_that_envoy_refuses_is_refused_here_first(grpc_server, tmp_path, rule):
    sources = with_rules([rule])
    assert "the HTTP rule of shop.Cart/M0" in problem_of(grpc_server(sources)).cause

    unchecked = FileDescriptorSet(file=compile_protos(sources).values()).SerializeToString()
    assert refusal(envoy.transcoder(envoy.Api(unchecked, ("shop.Cart",)), Exposure(1)), tmp_path)
