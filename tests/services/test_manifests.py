"""Manifests as they really come, in place of a cluster."""

import io
import json
from dataclasses import replace

import pytest
import yaml

from adapters.core.errors import BadSetting
from adapters.kube.objects import ENDPOINT_SLICES, NODES, SERVICES
from adapters.kube.offline import documents, limits
from adapters.kube.offline.manifests import ManifestWatches

CART = """\
apiVersion: v1
kind: Service
metadata:
  name: cart
  labels: {team: cafe}
  annotations:
    svcmirror/meta.team: café
    svcmirror/weight: "5"
spec:
  ports:
  - {name: http, port: 80}
"""
SLICE = """\
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: cart-1}
addressType: IPv4
ports: [{port: 80}]
endpoints: [{addresses: [10.1.0.9]}]
"""
OBJECT = yaml.safe_load(CART)
LIST = {"apiVersion": "v1", "kind": "List", "items": [OBJECT]}
BARE = {key: OBJECT[key] for key in ("metadata", "spec")}
OTHERS = """\
---
# Source: shop/templates/empty.yaml
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: function, creationTimestamp: 2026-13-45}
spec: {ports: none}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: migrate-}
spec: {operators: [=, "!="]}
---
"""
FORMS = {
    "helm template": f"Pulled: charts/shop:1.0\n{OTHERS}{CART}---\n".encode(),
    "kubectl -o yaml": yaml.safe_dump(LIST).encode(),
    "kubectl -o json": json.dumps(LIST, indent="\t").encode(),
    "a typed list": json.dumps(LIST | {"kind": "ServiceList", "items": [BARE]}).encode(),
    "jq's stream": (json.dumps(LIST | {"items": None}) + json.dumps(OBJECT)).encode(),
    "an array": json.dumps([OBJECT]).encode(),
    "flow style": yaml.safe_dump(OBJECT, default_flow_style=True).encode(),
    "BOM and CRLF": CART.replace("\n", "\r\n").encode("utf-8-sig"),
    "joined files": OTHERS.encode("utf-8-sig") + CART.encode("utf-8-sig"),
    "UTF-16": CART.encode("utf-16"),
    "a merged anchor": ("x: &port {port: 80}\n" + CART.replace("port: 80", "<<: *port")).encode(),
    "a later version": f"{CART.replace('80', '81')}---\n{CART}".encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, resource=SERVICES, namespaces=()):
        path = tmp_path / "shop.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        [informer] = ManifestWatches([str(path)], "shop").informers(resource, namespaces)
        assert informer.synced.is_set()
        return informer.items()

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_service(read, form):
    [(key, cart)] = read(FORMS[form]).items()
    assert key == ("shop", "cart")
    assert cart.labels == {"team": "cafe"}
    assert cart.annotations == {"svcmirror/meta.team": "café", "svcmirror/weight": "5"}
    assert [(port.name, port.port, port.target_port) for port in cart.ports] == [("http", 80, 80)]


def test_standard_input_and_directories_are_read(tmp_path, monkeypatch):
    (tmp_path / "web.yml").write_text(CART.replace("cart", "web"), encoding="utf-8")
    (tmp_path / "README.md").write_text("# Not: a: manifest")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CART.encode())))
    [informer] = ManifestWatches(["-", str(tmp_path)]).informers(SERVICES)
    assert set(informer.items()) == {("default", "cart"), ("default", "web")}


def test_a_feed_holds_only_what_a_watch_would(read):
    node = "---\n{apiVersion: v1, kind: Node, metadata: {name: n1}}"
    assert list(read(CART + node, NODES, ["blog"])) == [("", "n1")]
    assert read(CART, namespaces=["blog"]) == {}
    assert read(CART, replace(SERVICES, label_selector="!team")) == {}


def test_hand_written_endpoints_become_slices(read):
    subset = "{addresses: [{ip: 10.0.0.1}], notReadyAddresses: [{ip: 10.0.0.2}], ports: [port: 80]}"
    text = f"{{apiVersion: v1, kind: Endpoints, metadata: {{name: db}}, subsets: [{subset}]}}"
    [made] = read(text, ENDPOINT_SLICES).values()
    assert (made.service.name, made.ports) == ("db", (("", 80),))
    assert [(each.address, each.ready) for each in made.endpoints] == [("10.0.0.1", True)]


@pytest.mark.parametrize(("written", "text"), [("5", "5"), ("yes", "true")])
def test_an_unquoted_value_is_read_with_a_warning(tmp_path, written, text):
    (tmp_path / "cart.yaml").write_bytes(CART.replace('"5"', written).encode())
    watches = ManifestWatches([str(tmp_path)])
    [cart] = watches.informers(SERVICES)[0].items().values()
    assert cart.annotations["svcmirror/weight"] == text
    [warning] = watches.warnings
    assert "Service cart: svcmirror/weight in its annotations must be text" in warning


def aliases(first, each, count):
    """`each` is made of the anchor before it."""
    levels = (f"a{n + 1}: &a{n + 1} {each.replace('*', f'*a{n}')}" for n in range(count))
    return "\n".join([f"a0: &a0 {first}", *levels, CART])


REFUSED = {
    "nothing": ("", "no Kubernetes object"),
    "a values file": ("replicas: 3", "no Kubernetes object"),
    "no kind": (CART.replace("kind: Service\n", ""), "give it a kind"),
    "no name": (CART.replace("  name: cart\n", ""), "metadata must have a value for name"),
    "a name in capitals": (CART.replace("cart", "Cart"), "metadata.name must be"),
    "a misspelled kind": (CART.replace("Service", "service"), "write its kind as Service"),
    "a misspelled type": (
        CART + "  type: nodeport",
        "spec.type must be one of ClusterIP, NodePort",
    ),
    "a tab": (CART.replace("  name: cart", "\tname: cart"), "line 4"),
    "cut JSON": (json.dumps(OBJECT)[:-9], "not valid YAML or JSON"),
    "a template": (CART.replace("cart", "{{ .Release.Name }}"), "render it first"),
    "a quoted port": (CART.replace("80", "'80'"), "cart: spec.ports[0].port must be a number"),
    "no port": (CART.replace(", port: 80", ""), "cart: spec.ports[0] must have a value for port"),
    "a list for a value": (CART.replace('"5"', "[a, b]"), "svcmirror/weight in its annotations"),
    "a port too high": (CART.replace("80", "99999"), "port must be from 1 to 65535, not 99999"),
    "a slice's port too high": (SLICE.replace("80", "99999"), "ports[0].port must be from 1"),
    "no address": (SLICE.replace("0.9", "0.999"), "must be an IPv4 address, not '10.1.0.999'"),
    "a leading zero": (SLICE.replace("0.9", "0.09"), "must be an IPv4 address"),
    "a node port too high": (CART.replace("80", "80, nodePort: 99999"), "nodePort must be from 1"),
    "Latin-1": (CART.encode("latin-1"), "line 7 is not UTF-8"),
    "a NUL": (CART + "\0", "not valid YAML"),
    "a Python tag": ("a: !!python/name:builtins.len ''", "not valid YAML"),
    "a wrong tag": ("a: !!bool maybe", "not valid YAML"),
    "deep YAML": ("- " * 100_000, "100 levels"),
    "deep JSON": ("[" * 100_000 + "]" * 100_000, "100 levels"),
    "JSON just too deep": ("[" * 101 + "]" * 101, "100 levels"),
    "an alias bomb": (aliases("x", "[*, *, *, *]", 40), "2,000,000 values, counting"),
    "a merge bomb": (aliases("{k: v}", "{<<: [*, *]}", 40), "2,000,000 values, counting"),
    "a long text, aliased": (aliases("x" * 100_000, "[*, *]", 10), "32 MiB, counting"),
    "deep aliases": (aliases("x", "[*]", 120), "100 levels deep, counting"),
    "a lost anchor": ("a: *b", "line 1 is not valid YAML or JSON (the alias b has no anchor)"),
    "a merged text": ("a: {<<: text}", "<< needs mappings"),
    "a loop": ("a: &a [*a]", "inside its own anchor"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_is_refused_in_one_line_that_names_the_file_and_the_cause(read, case):
    content, cause = REFUSED[case]
    with pytest.raises(BadSetting, match=r"^-f .*shop\.yaml: .*$") as refusal:
        read(content)
    assert cause in str(refusal.value)


def test_input_past_the_size_limit_is_not_read_to_its_end():
    stream = io.BytesIO(b" " * (limits.MAX_BYTES + 100))
    with pytest.raises(ValueError, match="larger than 32 MiB"):
        documents.Documents(stream, limits.InputBudget())
    assert stream.tell() == limits.MAX_BYTES + 1


def test_yaml_is_built_as_pyyaml_builds_it():
    text = """
    a: &a {x: 1, y: [~, yes, "no", 0x1F, !!str 5, ! 6, ""]}
    b: &b {x: 2, z: &text word}
    c: {<<: [*a, *b], y: *text}
    e: |
      two
      lines
    """
    built = documents.Documents(io.BytesIO(text.encode()), limits.InputBudget()).build()
    assert built == [yaml.safe_load(text)]


@pytest.mark.parametrize(
    ("limit", "value", "cause"), [("MAX_BYTES", 600, "larger than"), ("MAX_VALUES", 45, "values")]
)
@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_the_limits_are_for_all_files_and_come_before_any_is_built(
    tmp_path, monkeypatch, dump, limit, value, cause
):
    monkeypatch.setattr(limits, limit, value)
    (tmp_path / "cart.yaml").write_text(dump(OBJECT))
    assert ManifestWatches([str(tmp_path)]).informers(SERVICES)[0].items()
    monkeypatch.delattr(documents.Documents, "build")
    with pytest.raises(BadSetting, match=cause):
        ManifestWatches([str(tmp_path)] * 6)


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_json_and_yaml_count_the_same_values(monkeypatch, dump):
    data = dump({"a": [1, {}, []], "b": {"c": 'd, "[e]"'}}).encode()
    monkeypatch.setattr(limits, "MAX_VALUES", 7)
    documents.Documents(io.BytesIO(data), limits.InputBudget())
    monkeypatch.setattr(limits, "MAX_VALUES", 6)
    with pytest.raises(ValueError, match="more than 6 values"):
        documents.Documents(io.BytesIO(data), limits.InputBudget())


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BadSetting, match=r"absent\.yaml: it cannot be read"):
        ManifestWatches([str(tmp_path / "absent.yaml")])
