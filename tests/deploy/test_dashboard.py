"""The dashboard's every query, on a real Prometheus that scrapes a real daemon."""

import json
import math
import re
from string import Template

import pytest

from scripts.programs.render_deploy import DASHBOARD
from tests.harness.servers.prometheus import Prometheus
from tests.harness.support.waiting import eventually, eventually_equal

pytestmark = pytest.mark.server

BOARD = json.loads(DASHBOARD.read_text())


def choose_all(prometheus):
    """The variables as Grafana fills them in when All is chosen in each."""
    values = {"__rate_interval": "1m"}
    for variable in BOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            match = {"match[]": Template(series).substitute(values)}
            found = prometheus.api(f"label/{label}/values", match)
            values[variable["name"]] = variable.get("allValue") or "|".join(found)
    return values


def read_panels(prometheus):
    """Each query's numbers, by its panel's title and its legend as Grafana would show it."""
    variables, shown = choose_all(prometheus), {}
    for panel in BOARD["panels"]:
        for target in panel["targets"]:
            query = Template(target["expr"]).substitute(variables)
            series = prometheus.api("query", {"query": query})["result"]
            series = [each for each in series if math.isfinite(float(each["value"][1]))]
            assert series, f"no data for {query}"
            for each in series:
                legend = re.sub(r"{{(\w+)}}", r"{\1}", target["legendFormat"])
                key = panel["title"], legend.format_map(each["metric"])
                assert key not in shown, "two lines have one legend"
                shown[key] = float(each["value"][1])
    return shown


def test_every_panel_has_data_and_an_emptied_service_shows_there_and_in_the_tree(
    cluster, mirror, svcmirror, eureka_fake
):
    for name in ("web", "cart", "idle"):
        cluster.service(name)
    cluster.pods("web", 2)
    cart = cluster.pod("cart-1", app="cart")
    daemon = mirror("--to-eureka", eureka_fake.url)
    eventually_equal(lambda: len(eureka_fake.addresses()), 3)

    with Prometheus(daemon.url.removeprefix("http://")) as prometheus:
        # A rate needs a sample from before the change.
        eventually(lambda: prometheus.api("query", {"query": "svcmirror_leader"})["result"])
        cluster.set_ready(cart, False)
        eventually_equal(lambda: read_panels(prometheus)["Records", "eureka registered"], 2)
        shown = read_panels(prometheus)

    alarms = [panel["title"] for panel in BOARD["panels"] if panel["type"] == "stat"]
    assert {title: shown[title, title] for title in alarms} == dict.fromkeys(alarms, 0) | {
        "Emptied Services": 1
    }
    assert shown["Calls", "eureka renew"] > 0

    tree = svcmirror.run("tree", "--unhealthy", daemon.log).stdout
    assert re.search(r"/cart +emptied .* none of its endpoints is ready", tree)
    assert not re.search("/web|/idle", tree)
