import pytest


@pytest.fixture(params=["consul", "consul_acl"], ids=["ACLs off", "ACLs on"])
def any_consul(request, real_server):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name(owner):
    """A service name that no other test uses."""
    return owner.replace("owner", "web")
