"""Records tell a guest from a holder, so a restart turns neither into the other."""

import pytest

from adapters.core.model import GUEST_KEY
from tests.names.site import Site

pytestmark = pytest.mark.parametrize("lease", [False, True], ids=["no lease", "lease"])


def hosts(site):
    records = site.store.records.values()
    return {r.source.namespace: r.content.metadata.get(GUEST_KEY) for r in records}


def before_the_upgrade(**dev_says):
    site = Site("web=prod,dev").start().deploy("prod").deploy("dev", **dev_says).run(5)
    site.owners = ()
    return site


@pytest.fixture
def hosting():
    site = Site().start().run(5).deploy("prod", allow_namespaces="dev").run(5).deploy("dev").run(5)
    assert hosts(site) == {"prod": None, "dev": "prod"}
    return site


def test_an_invitation_does_not_demote_a_holder(lease):
    site = before_the_upgrade().start().run(5).deploy("dev", allow_namespaces="prod").run(5)
    assert site.restart(lease).deploy("dev").run(90).under() == ["dev", "prod"]
    assert site.store.sent("deregister") == []


def test_nor_does_one_from_before_the_upgrade(lease):
    site = before_the_upgrade(allow_namespaces="prod").start().run(5).restart(lease)
    assert hosts(site.deploy("dev").run(90)) == {"prod": None, "dev": None}


def test_nor_does_one_from_a_namespace_that_a_standby_saw_first(lease):
    site = before_the_upgrade().undeploy("prod").deploy("dev", allow_namespaces="prod")
    site.start(leading=False).run(5).deploy("prod").run(5).deploy("dev").run(5).lead(True)
    assert site.run(90).restart(lease).under() == ["dev", "prod"]


def test_a_guest_can_be_removed_while_svcmirror_is_away(hosting, lease):
    assert hosting.deploy("prod").restart(lease).under() == ["prod"]
    assert hosting.run(900).under() == ["prod"]


def test_a_guest_lasts_through_a_mistyped_list_and_can_then_be_removed(hosting, lease):
    hosting.deploy("prod", allow_namespaces="dev;canary").run(5).restart(lease).run(400)
    assert hosting.store.sent("deregister") == []
    assert hosting.deploy("prod", allow_namespaces="canary").run(900).under() == ["prod"]


def test_a_guest_that_invites_its_host_stays_a_guest(hosting, lease):
    hosting.deploy("dev", allow_namespaces="prod").run(5).restart(lease)
    assert hosting.deploy("prod").run(90).under() == ["prod"]


def test_a_guests_records_show_a_host_that_has_none(hosting, lease):
    hosting.scale("prod", 0).run(5).restart(lease).scale("prod", 1).run(5)
    assert hosts(hosting) == {"prod": None, "dev": "prod"}
    assert hosting.deploy("prod").run(5).under() == ["prod"]


def test_a_guest_inherits_from_a_host_deleted_while_svcmirror_was_away(hosting, lease):
    (key,) = (key for key, r in hosting.store.records.items() if r.source.namespace == "dev")
    assert hosts(hosting.undeploy("prod").restart(lease)) == {"dev": "prod"}
    assert hosts(hosting.run(900)) == {"dev": None}
    assert hosting.restart(lease).deploy("prod").told("prod") == {"NameTaken"}
    assert list(hosting.store.records) == [key]
    assert key not in hosting.store.sent("deregister")


def test_no_annotation_forges_the_mark(lease):
    site = Site().start().deploy("prod", **{f"meta.{GUEST_KEY}": "dev"}).run(5).deploy("dev")
    assert hosts(site.restart(lease)) == {"prod": None}
