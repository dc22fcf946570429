from actors.page.snapshot import ActorNode, Replica, Snapshot
from actors.status.report import Healthy, InstanceRow, NameRow, Place, Report
from tests.harness.servers.base import direct_session
from tests.harness.support.waiting import TIMEOUT

MARKUP = "<img src=x onerror=\"document.title='run'\"><b id='planted'>&amp;"


def get(daemon, path, **headers):
    with direct_session() as session:
        return session.get(daemon.page_url + path, headers=headers, timeout=TIMEOUT)


def status(daemon):
    return get(daemon, "/status").json()


def healthy(daemon):
    """By name: how many are in this cluster, in others, and outside."""
    return {row["name"]: tuple(row["healthy"].values()) for row in status(daemon)["names"]}


def row(name, *problems, here=1, outside=0, text="UP"):
    places = [Place.CLUSTER] * here + [Place.OUTSIDE] * outside
    instances = tuple(
        InstanceRow(f"{name}-{n}", f"10.0.0.{n}", 8080, text, True, place)
        for n, place in enumerate(places)
    )
    share = 100 * here / len(places) if places else None
    counts, sources = Healthy(here, 0, outside), (f"Service/shop/{name}",)
    return NameRow(
        "eureka", "", name, counts, share, None, sources, problems, instances, (), (), ()
    )


def actor(name, role, *children, error=None):
    return ActorNode(name, name, role, "running", not error, 60, 0, error, children)


def snapshot(rows, *endpoints, unread=()):
    root = actor("/", "root", actor("eureka", "mirror", *endpoints))
    replica = Replica("1.0", "west", "default", 0, 1, leading=True)
    return Snapshot(0.0, replica, Report(tuple(rows), (), unread), root=root)
