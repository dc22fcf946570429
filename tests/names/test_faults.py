"""A typo costs a Service neither its name nor, if it can be helped, its records."""

import pytest

from tests.names.site import Site

with_and_without_lease = pytest.mark.parametrize("lease", [False, True], ids=["no lease", "lease"])


@pytest.fixture
def site():
    return Site().start().run(5).deploy("prod").run(5)


def causes(site):
    return {problem.cause for _, problem in site.published}


@with_and_without_lease
@pytest.mark.parametrize("fault", [{"tag": "v1"}, {"nmae": "web"}, {"port": "none"}], ids=str)
@pytest.mark.parametrize("pods", [0, 1], ids=["at zero", "emptied"])
def test_a_faulty_holder_loses_its_name_to_nobody(site, lease, fault, pods):
    site.deploy("dev").run(5).deploy("prod", pods=pods, **fault).run(5).store.records.clear()
    assert "dev" not in site.restart(lease).run(900).under()
    assert site.deploy("prod").run(90).under() == (["prod"] if lease else [])


@with_and_without_lease
def test_a_misspelled_key_still_shows_the_name(site, lease):
    site.deploy("prod", "front", name="shop").run(5).deploy("dev", "shop").run(5)
    site.deploy("prod", "front", pods=0, nmae="shop").run(5)
    assert site.restart(lease).run(900).under("shop") == []


def test_a_remembered_name_is_kept_while_a_fault_hides_whose_it_is(site):
    site.deploy("prod", "front", name="shop").run(5).deploy("dev", "shop").run(5)
    site.deploy("prod", "front", pods=0, name="sh op").run(5)
    assert site.restart(lease=True).run(900).under("shop") == []
    assert site.deploy("prod", "front", name="other").run(290).under("shop") == []
    assert site.run(90).under("shop") == ["dev"]


@with_and_without_lease
def test_a_refused_rename_and_a_typo_keep_the_former_name(site, lease):
    site.deploy("dev", "test").run(5).deploy("dev", "test", name="web", tag="x").run(5)
    site.restart(lease).scale("dev", 2, "test").run(400)
    assert (site.under(), site.under("test")) == (["prod"], ["dev", "dev"])


class TestAtZeroAcrossARestart:
    def returned(self, site, **say):
        site.deploy("prod", pods=0, **say).run(5).restart(lease=False)
        return site.scale("prod", 2).run(90)

    @pytest.mark.parametrize(
        ("fault", "setting"),
        [
            ({"tag": "v1"}, "tags"),
            ({"tags": "a\x01"}, "tags"),
            ({"weight": "heavy"}, "weight"),
            ({"wieght": "5"}, "weight"),
            ({"health_path": "http://x/"}, "health-path"),
            ({"allow_namespaces": "a;b"}, "allow-namespaces"),
            ({"meta.note": "x" * 9000}, "meta"),
        ],
    )
    def test_it_is_registered_without_a_setting_that_only_describes_it(self, site, fault, setting):
        assert self.returned(site, name="shop", **fault).under("shop") == ["prod", "prod"]
        assert any(each.endswith(f"is registered without its {setting}") for each in causes(site))

    def test_its_other_settings_hold_and_the_mended_one_returns(self, site):
        def stored():
            return {(r.content.tags, r.content.weight) for r in site.store.records.values()}

        self.returned(site, tag="v1", weight="5")
        assert stored() == {((), 5)}
        site.deploy("prod", tags="v1", weight="5").run(5)
        assert stored() == {(("v1",), 5)}

    @pytest.mark.parametrize(
        "fault",
        [
            {"nmae": "shop"},
            {"prot": "80"},
            {"port": "none", "tag": "v1"},
            {"address_mod": "pod"},
            {"enabeld": "false"},
            {"target": "consul"},
            {"traffic": "some"},
            {"trafic": "10%"},
            {"wieght": "0"},
            {"weight": "0.0"},
        ],
        ids=str,
    )
    def test_nothing_that_decides_where_calls_go_is_guessed(self, site, fault):
        assert self.returned(site, **fault).store.records == {}


def test_stored_records_come_before_leaving_a_setting_out(site):
    site.deploy("prod", tags="v1").run(5).deploy("prod", tag="v1").run(5)
    site.restart(lease=False).scale("prod", 2).run(5)
    assert [record.content.tags for record in site.store.records.values()] == [("v1",)] * 2
