"""Properties of the parsers of annotations, selectors and durations."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.controllers.services.address_modes.catalog import (
    ADDRESS_MODES,
)
from adapters.controllers.services.annotations import read_annotations
from adapters.core.text import go_seconds, parse_duration
from adapters.kube.selector import Selector
from tests.harness.support.properties import AWKWARD, repeatable

OURS = ["enabled", "name", "port", "address-mode", "targets", "health-path", "tags", "weight"]
THEIRS = ["sync", "name", "port", "tags", "weight", "meta-", "meta-a"]
keys = st.one_of(
    st.sampled_from([f"svcmirror/{key}" for key in OURS]),
    st.sampled_from([f"consul.hashicorp.com/service-{key}" for key in THEIRS]),
    st.text(AWKWARD, max_size=8).map("svcmirror/{}".format),
)
values = st.text(AWKWARD, max_size=12) | st.sampled_from(
    ["true", "80", "²", "٣", "9" * 5000, "pod", "a,b"]
)
as_typed = st.sampled_from(["{}", " {} ", "{}\n", '"{}"', " '{}' "])


@repeatable()
@given(st.dictionaries(keys, values, max_size=5), st.booleans())
def test_any_annotations_give_usable_values_or_a_printable_problem(raw, consul):
    read = read_annotations(raw, consul=consul)
    for problem in (*read.faults.values(), *read.ignored):
        assert problem.mend
        assert problem.cause.isprintable()
        assert len(problem.cause) < 1000
    assert read.weight is None or 1 <= read.weight <= 65535
    assert read.name is None or (read.name.isascii() and " " not in read.name)
    assert read.health_path is None or read.health_path.startswith("/")
    assert all(tag and tag.isprintable() for tag in read.tags)


@repeatable()
@given(st.sampled_from(OURS), values)
def test_no_value_is_dropped_silently(key, value):
    read = read_annotations({f"svcmirror/{key}": value})
    field = key.replace("-", "_")
    says_nothing = not "".join(value.split()).strip("'\",")
    assert says_nothing or field in read.faults or getattr(read, field) not in (None, ())


@repeatable()
@given(
    st.booleans(),
    st.integers(1, 65535),
    st.sampled_from(ADDRESS_MODES),
    st.lists(st.text("ab,:=/é", min_size=1, max_size=5), unique=True, max_size=4),
    as_typed,
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_values_are_read_as_people_type_them(enabled, number, mode, tags, typed, case):
    written = {
        "enabled": case(str(enabled)),
        "weight": number,
        "port": number,
        "address-mode": case(mode.name),
        "tags": " , ".join(tag.replace(",", r"\,") for tag in tags),
    }
    read = read_annotations({f"svcmirror/{k}": typed.format(v) for k, v in written.items()})
    assert (read.enabled, read.weight, read.port.value) == (enabled, number, number)
    assert (read.address_mode, list(read.tags), read.faults) == (mode, tags, {})


label_keys = st.sampled_from(["app", "in", "example.com/tier"])
label_values = st.sampled_from(["a", "b.c", "notin"])
MEANINGS = {
    "{key}": lambda found, values: found is not None,
    "!{_}{key}": lambda found, values: found is None,
    "{key}{_}={_}{first}": lambda found, values: found == values[0],
    "{key}{_}=={_}{first}": lambda found, values: found == values[0],
    "{key}{_}!={_}{first}": lambda found, values: found != values[0],
    "{key} in{_}({_}{all}{_})": lambda found, values: found in values,
    "{key} notin{_}({all})": lambda found, values: found not in values,
}
terms = st.tuples(
    st.sampled_from(list(MEANINGS)), label_keys, st.lists(label_values, min_size=1, max_size=3)
)


@repeatable()
@given(
    st.lists(terms, max_size=3),
    st.dictionaries(label_keys, label_values),
    st.sampled_from(["", " "]),
)
def test_a_selector_matches_when_each_of_its_terms_does(terms, labels, space):
    text = f",{space}".join(
        form.format(key=key, first=values[0], all=f",{space}".join(values), _=space)
        for form, key, values in terms
    )
    expected = all(MEANINGS[form](labels.get(key), values) for form, key, values in terms)
    assert Selector.parse(text).matches(labels) == expected


@pytest.mark.parametrize(
    "text", ["a=b,", "=b", "a=b=c", "a: b", "a in ()", "a in (b", "a b", "a=b c", "!a=b"]
)
def test_a_malformed_selector_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="app=web"):
        Selector.parse(text)


@repeatable()
@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99), st.integers(0, 999), as_typed)
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, seconds, millis, typed):
    parsed = parse_duration(typed.format(f"{hours}h{minutes}m {seconds}.5S{millis}ms"))
    assert parsed == pytest.approx(hours * 3600 + minutes * 60 + seconds + 0.5 + millis / 1000)


@repeatable(300)
@given(st.text("0123456789.-+e smhdx²", max_size=14))
def test_a_duration_is_finite_and_not_negative_or_is_refused(text):
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        assert "30s" in str(error)
    else:
        assert 0 <= seconds < float("inf")
        assert set(text).isdisjoint("-+edx²")


@pytest.mark.parametrize(
    ("text", "as_option", "as_consul_reads_it"),
    [("1m30s", 90, 90), (".5s", 0.5, 0.5), ("1M 30 s", 90, None), ("'2s'", 2, None)],
)
def test_only_an_option_may_depart_from_gos_form_of_a_duration(text, as_option, as_consul_reads_it):
    assert (parse_duration(text), go_seconds(text)) == (as_option, as_consul_reads_it)


@pytest.mark.parametrize("text", ["", "1 0s", "1m s", "10", "s", "1.2.3s"])
def test_a_broken_duration_is_not_joined_into_another(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)
