"""Snapshots as pages and JSON, with no daemon."""

import itertools
import json
import re

import pytest

from actors.page import budget, render
from actors.page.selection import Query, select
from actors.page.server import is_own_host
from actors.status.pacing import Pacer, paced
from actors.status.report import Finding
from actors.telemetry.http_server import Request
from adapters.core.redaction import register_secret
from tests.page.support import MARKUP, actor, row, snapshot


def with_text_everywhere(text):
    rows = [row(text, Finding(text, text, text, text), text=text, here=30)]
    endpoint = actor(text, "endpoint", actor(text, "instance"), error=text)
    return snapshot(rows, endpoint, unread=(text,))


def test_markup_stays_text():
    page = render.page_html(with_text_everywhere(MARKUP), Query(MARKUP)).decode()
    assert "&lt;img src=x" in page
    assert not re.search("<img src=x|<b id|onerror=\"|'planted'", page)


def test_a_secret_is_hidden_before_it_is_escaped_or_cut():
    secret = 'Zq7<&"Page-Secret-Xk42'
    register_secret(secret)
    for text in (secret, f"{'.' * 990}{secret}"):
        taken = with_text_everywhere(text)
        pages = [render.page_html(taken, query) for query in (Query(), Query(secret))]
        for body in (*pages, render.status_json(taken, taken.report), render.tree_json(taken)):
            assert b"***" in body
            assert b"Zq7" not in body


def test_half_a_surrogate_pair_breaks_no_answer():
    taken = with_text_everywhere("cart\ud83d")
    assert rb"cart\ud83d" in render.page_html(taken, Query())
    assert json.loads(render.status_json(taken, taken.report))["names"][0]["name"] == "cart\ud83d"
    assert json.loads(render.tree_json(taken))["root"]["children"][0]["children"][0]["error"]


def test_a_page_of_5000_names_is_small_and_shows_the_trouble():
    rows = [row(f"app-{n}", here=2, outside=n % 2) for n in range(5000)]
    endpoints = [actor(f"shop/app-{n}", "endpoint") for n in range(5000)]
    taken = snapshot(rows, *endpoints, actor("shop/zoo", "endpoint", error="it is at fault"))

    page = render.page_html(taken, Query()).decode()

    assert len(page) < 200_000
    assert "it is at fault" in page
    assert "Page 1 of 100" in page
    last = select(taken.report, taken.root, Query(show="moving", page=999))
    assert (last.page, last.rows[-1].name) == (50, "app-4999")
    assert last.counts == {"all": 5000, "problems": 0, "outside": 0, "moving": 2500, "pods": 2500}


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        (" CART ", ["cart", "big-cart"]),
        ('"cart"', ["cart", "big-cart"]),
        ("lb://cart", ["cart"]),
        ("shop / cart", ["cart", "big-cart"]),
        ("10.0.0.2:8080", ["search"]),
        ("nothing", []),
    ],
)
def test_a_search_takes_what_people_type_and_narrows_the_tree(typed, found):
    rows = [row("big-cart"), row("cart"), row("search", here=3)]
    taken = snapshot(rows, *(actor(f"shop/{each.name}", "endpoint") for each in rows))
    selection = select(taken.report, taken.root, Query.parse(typed))
    assert [each.name for each in selection.rows] == found
    endpoints = selection.tree.children[0].children
    assert {each.actor.name for each in endpoints} == {f"shop/{name}" for name in found}


@pytest.mark.parametrize(
    ("host", "is_own"),
    [
        *((h, True) for h in ("LocalHost.:1", "127.0.0.1", "[::1]:80", "10.0.0.1:80", "admin.lan")),
        *((h, False) for h in ("", ".", "10.0.0.2", "localhost.example", "127.0.0.1.example")),
        *((h, False) for h in ("localhost:80@example", "localhost example", "[::1")),
    ],
)
def test_which_hosts_are_its_own(host, is_own):
    assert is_own_host(Request("/", "", host, "::ffff:10.0.0.1"), "Admin.lan") is is_own


def test_endless_requests_get_a_burst_and_then_a_share_of_the_cpu():
    clocks = {"wall": 0.0, "cpu": 0.0}

    def sleep(seconds):
        clocks["wall"] += seconds

    spent = budget.CpuBudget(lambda: clocks["wall"], lambda: clocks["cpu"], sleep)
    sleep(3600)  # A long rest saves up no more than the burst.
    for number in range(1, 1001):
        with spent.spending():
            clocks["cpu"] += 0.25
            sleep(0.25)
        elapsed = clocks["wall"] - 3600
        assert clocks["cpu"] <= budget.BURST + budget.SHARE * elapsed + 0.25
        assert number > 8 or elapsed == clocks["cpu"]
    assert clocks["cpu"] >= budget.SHARE * elapsed


@pytest.mark.parametrize("text", ["Plain-Secret-In-Json-77", "é\u202e\x7f"])
def test_json_holds_neither_a_plain_secret_nor_what_steers_a_terminal(text):
    register_secret("Plain-Secret-In-Json-77")
    taken = with_text_everywhere(text)
    for body in (render.status_json(taken, taken.report), render.tree_json(taken)):
        assert text.encode() not in body
        assert body.decode("ascii").isprintable()
        assert json.loads(body)["as_of"]


@pytest.mark.parametrize(
    "answer",
    [
        lambda taken: render.page_html(taken, Query("10.0")),
        lambda taken: render.status_json(taken, taken.report),
        render.tree_json,
    ],
)
def test_a_large_answer_can_pause_at_each_name_and_is_the_same(answer):
    rows = [row(f"app-{n}") for n in range(300)]
    taken = snapshot(rows, *(actor(f"shop/{each.name}", "endpoint") for each in rows))
    pauses = []
    with Pacer(itertools.count().__next__, pauses.append).pacing():
        body = answer(taken)
    count = len(pauses)
    assert count >= len(rows)
    assert (answer(taken), len(pauses)) == (body, count)


def test_paced_work_goes_on_however_long_its_pauses_turn_out():
    now = [0.0]

    def sleep(_):
        now[0] += 0.05

    with Pacer(lambda: now[0], sleep).pacing():
        for _ in paced(range(10_000)):
            now[0] += 0.0001
    assert 4 < now[0] < 5.1
