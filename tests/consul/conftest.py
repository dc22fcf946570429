import pytest


@pytest.fixture(params=["consul", "consul_acl"], ids=["ACLs off", "ACLs on"])
def any_consul(request, real_server):
    return request.getfixturevalue(request.param)
