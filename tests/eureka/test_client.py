"""Finding a node that works, and saying what is wrong when none does."""

import json

import pytest

from adapters.core.errors import BadSetting, Fenced, Rejected, Unavailable
from adapters.core.write_fence import WriteFence
from adapters.http import SecretFile, basic_auth
from tests.http.scripted import answer

EMPTY = answer(200, b'{"applications":{"application":[]}}')
PAGE = answer(200, b"<!doctype html><title>Eureka</title>", Content_Type="text/html")


@pytest.mark.parametrize("path", ["", "/", "/eureka", "/eureka/", "/eureka/v2"])
def test_every_usual_way_to_write_the_url_works(any_eureka, registry, instance, path):
    target = registry(any_eureka.origin + path)
    record = target.shape(instance)
    target.register(record)
    assert any_eureka.instance(instance.name, record.id)["status"] == "UP"


def test_netflixs_base_path_is_found_once(serve, registry):
    server = serve(answer(404), EMPTY)
    target = registry(server.url)
    assert target.records() == target.records() == []
    assert [request.target for request in server.requests[2:]] == ["/eureka/v2/apps"] * 2


def test_a_base_path_is_sought_again_after_an_outage(serve, registry):
    target = registry(serve(*[answer(503)] * 3, EMPTY).url)
    with pytest.raises(Unavailable, match="answered 503"):
        target.records()
    assert target.records() == []


@pytest.mark.parametrize("path", ["/lastn", "/eureka/apps", "/registry"])
def test_a_wrong_path_is_answered_with_the_right_one(any_eureka, registry, instance, path):
    target = registry(any_eureka.origin + path)
    mend = f"give --to-eureka {any_eureka.url}$"
    with pytest.raises(Unavailable, match=mend):
        target.records()
    with pytest.raises(Unavailable, match=mend):
        target.register(target.shape(instance))


@pytest.mark.parametrize("path", ["", "/dashboard"])
@pytest.mark.parametrize("verb", ["register", "renew", "deregister"])
def test_a_web_page_is_never_a_success_and_the_likely_base_is_named(
    serve, registry, instance, path, verb
):
    target = registry(serve(PAGE).url + path)
    with pytest.raises(Unavailable, match=r"/eureka .*/eureka/v2"):
        getattr(target, verb)(target.shape(instance))


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{}",
        b"[]",
        b'{"applications": null}',
        b'{"applications": {}}',
        b'{"applications": {"application": null}}',
        b'{"applications": {"application": [{"name": "A", "instance": [1]}]}}',
        b'{"applications": {"appl',
        pytest.param(b"[" * 9999, id="deep"),
    ],
)
def test_a_reply_that_is_no_listing_is_not_an_empty_registry(serve, registry, body):
    with pytest.raises(Unavailable, match="that is not"):
        registry(f"{serve(answer(200, body)).url}/eureka").records()


def test_an_old_servers_listing_and_odd_neighbours_are_read(serve, registry, instance):
    target = registry("http://127.0.0.1/eureka")
    record = target.shape(instance)
    ours = record.content.to_json(record.id, 1) | {"port": {"$": "8080", "@enabled": True}}
    del ours["dataCenterInfo"]
    odd = {"dataCenterInfo": {}, "metadata": {"dataCenterInfo": "x", "a": None}, "port": 1}
    applications = [{"name": ours["app"], "instance": ours}, {"name": "ODD", "instance": [odd]}]
    unwrapped = {"applications": {"application": applications}}
    server = serve(answer(200, json.dumps(unwrapped).encode()))
    assert registry(f"{server.url}/eureka").records() == [record]


@pytest.mark.parametrize(
    "fault",
    [lambda connection: None, answer(500), answer(307), answer(403), answer(200, b"{}")],
    ids=["hangs up", "fails", "not ready", "starting", "something else"],
)
def test_the_second_url_is_used_and_kept(serve, registry, fault):
    first, second = serve(fault), serve(EMPTY)
    target = registry(f"{first.url}/eureka/ , {second.url}/eureka/,")
    target.ping()
    first.answers, tried = [EMPTY], len(first.requests)
    target.ping()
    assert (len(first.requests), len(second.requests)) == (tried, 2)

    second.answers = [fault]
    target.ping()
    assert len(first.requests) == tried + 1


def test_an_unknown_or_refused_record_is_no_reason_to_change_nodes(serve, registry, instance):
    first, second = serve(answer(404), answer(404), answer(400, b"Missing hostname")), serve(EMPTY)
    target = registry(f"{first.url}/eureka,{second.url}/eureka")
    record = target.shape(instance)
    assert target.renew(record) is False
    target.deregister(record)
    with pytest.raises(Rejected, match="Missing hostname"):
        target.register(record)
    assert second.requests == []


def test_a_leader_deposed_in_mid_call_does_not_try_the_next_node(serve, registry, instance):
    fence = WriteFence()

    def depose(connection):
        fence.close()
        connection.sendall(answer(500))

    first, second = serve(depose), serve(answer())
    target = registry(f"{first.url}/eureka,{second.url}/eureka", fence=fence)
    with pytest.raises(Fenced):
        target.deregister(target.shape(instance))
    assert second.requests == []


def test_when_no_node_works_each_is_named_and_no_password(serve, registry):
    login = answer(302, Location="/login;jsessionid=hunter2?token=hunter2")
    servers = serve(answer(401)), serve(login)
    urls = ",".join(f"{server.url}/eureka".replace("//", "//me:hunter2,x@") for server in servers)
    with pytest.raises(
        Unavailable, match=r"401.*credentials.*CSRF.*redirect to /login:"
    ) as failure:
        registry(urls).records()
    assert all(server.url in str(failure.value) for server in servers)
    assert "hunter2" not in str(failure.value)
    assert servers[0].requests[0].headers["Authorization"] == basic_auth("me", "hunter2,x")


def test_the_credentials_file_serves_urls_without_their_own_and_may_change(
    serve, registry, tmp_path
):
    path = tmp_path / "login"
    path.write_text("me:fir:st\n")
    own, shared = serve(answer(500)), serve(EMPTY)
    urls = f"{own.url.replace('//', '//you:yours@')}/eureka,{shared.url}/eureka"
    target = registry(urls, credentials=SecretFile(str(path), "--file"))
    target.ping()
    path.write_text("me:the second\n")
    target.ping()
    assert [request.headers["Authorization"] for request in own.requests + shared.requests] == [
        basic_auth("you", "yours"),
        basic_auth("me", "fir:st"),
        basic_auth("me", "the second"),
    ]


@pytest.mark.parametrize(
    "urls",
    [
        "",
        ",",
        "a:8761",
        "http://a/eureka,b/eureka",
        "http://me:hunter2@a,b",
        "http://me:hunter2@a/eureka,me:hunter2@b/eureka",
        "http://a/eureka http://b/eureka",
    ],
)
def test_a_bad_list_of_urls_names_its_option_and_hides_passwords(registry, urls):
    with pytest.raises(BadSetting, match=r"^--to-eureka ") as failure:
        registry(urls)
    assert "hunter2" not in str(failure.value)
