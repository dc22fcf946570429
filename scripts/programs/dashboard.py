"""The Grafana dashboard: a table of panels, and the JSON that Grafana wants for it."""

import re
from typing import NamedTuple

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_SCOPE = 'namespace=~"$namespace",job=~"$job"'
_METRIC = re.compile(r"\b((?:svcmirror|process)_\w+)(?:\{([^}]*)\})?")
_GRID_WIDTH = 24


class Panel(NamedTuple):
    """A title, what it tells, and a query for each legend. The scope is added to every metric."""

    title: str
    description: str
    queries: dict[str, str]
    unit: str = "short"


def _by_flow(metric):
    """A shard's replicas count the same things, and different shards count different ones."""
    return f"sum by (flow) (max by (namespace, job, flow) (svcmirror_{metric}))"


def _p99(histogram):
    rates = f"rate(svcmirror_{histogram}_bucket[$__rate_interval])"
    return {"{{flow}}": f"histogram_quantile(0.99, sum by (flow, le) ({rates}))"}


def _rate(metric, by):
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))"


def _alarm(title, description, query):
    return Panel(title, description, {title: query})


# Each of these is 0 when all is well.
_ALARMS = [
    _alarm(
        "Shards without a leader",
        "Nothing is renewed or changed there.",
        "sum(1 - max by (namespace, job) (svcmirror_leader))",
    ),
    _alarm("Fenced replicas", "They renew, but may change nothing.", "sum(svcmirror_fenced)"),
    _alarm(
        "Targets down",
        "Flows whose target fails calls or listings.",
        "sum(1 - min by (flow) (svcmirror_target_up))",
    ),
    _alarm(
        "Emptied Services",
        "They had instances, and have none. `svcmirror tree --unhealthy` names them.",
        f"max({_by_flow('emptied_services')})",
    ),
    _alarm(
        "Held removals",
        "Records that will go when --removal-hold ends.",
        f"sum({_by_flow('held_removals')})",
    ),
    _alarm(
        "Faulty objects",
        "Objects with a warning. `svcmirror explain` says how to fix one.",
        f"max({_by_flow('faulty_objects')})",
    ),
]

_GRAPHS = [
    Panel(
        "Records",
        "A lasting gap means that the target refuses some, or that removals are held.",
        {
            "{{flow}} wanted": _by_flow("records_wanted"),
            "{{flow}} registered": _by_flow("records_registered"),
        },
    ),
    Panel(
        "Emptied and faulty",
        "`svcmirror tree --unhealthy` names them.",
        {
            "{{flow}} emptied": _by_flow("emptied_services"),
            "{{flow}} faulty": _by_flow("faulty_objects"),
        },
    ),
    Panel(
        "Change delay, 99th percentile",
        "From hearing of a change to the target taking it.",
        _p99("change_delay_seconds"),
        "s",
    ),
    Panel(
        "Calls",
        "A batch counts once for each record.",
        {"{{flow}} {{verb}}": _rate("svcmirror_calls_total", "flow, verb")},
        "ops",
    ),
    Panel(
        "Failed calls",
        "docs/metrics.md explains each outcome.",
        {"{{flow}} {{outcome}}": _rate('svcmirror_calls_total{outcome!="ok"}', "flow, outcome")},
        "ops",
    ),
    Panel(
        "Queued calls",
        "Calls that wait for a worker.",
        {"{{flow}}": "sum by (flow) (svcmirror_queued_calls)"},
    ),
    Panel(
        "Heartbeat lateness, 99th percentile",
        "From when a renewal was due to when it was sent.",
        _p99("heartbeat_lateness_seconds"),
        "s",
    ),
    Panel(
        "Since each source answered",
        "A quiet watch reaches about --watch-timeout.",
        {"{{flow}} {{source}}": "max by (flow, source) (svcmirror_source_contact_age_seconds)"},
        "s",
    ),
    Panel(
        "Bugs",
        "The log has a traceback for each.",
        {
            "{{flow}} actor restarts": _rate("svcmirror_actor_restarts_total", "flow"),
            "{{flow}} translation errors": _rate("svcmirror_translation_errors_total", "flow"),
        },
        "ops",
    ),
    Panel("Leader", "1 on the replica that writes.", {"{{job}} {{instance}}": "svcmirror_leader"}),
    Panel(
        "CPU",
        "In cores. A replica can use about one.",
        {"{{instance}}": _rate("process_cpu_seconds_total", "instance")},
    ),
    Panel("Memory", "Resident.", {"{{instance}}": "process_resident_memory_bytes"}, "bytes"),
]


def dashboard():
    red_from_one = [{"color": "green", "value": None}, {"color": "red", "value": 1}]
    alarm = {"thresholds": {"mode": "absolute", "steps": red_from_one}}
    panels = [
        *_grid(_ALARMS, "stat", alarm, top=0, width=4, height=4),
        *_grid(_GRAPHS, "timeseries", {"min": 0}, top=4, width=8, height=8),
    ]
    variables = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        # `.*` also matches no label at all, as outside a cluster.
        _variable("namespace", "svcmirror_build_info") | {"allValue": ".*"},
        # No `.*` here, or All would show the process metrics of every other program.
        _variable("job", 'svcmirror_build_info{namespace=~"$namespace"}'),
    ]
    return {
        "uid": "svcmirror",
        "title": "svcmirror",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-3h", "to": "now"},
        "graphTooltip": 1,
        "templating": {"list": variables},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, 1)],
    }


def _grid(panels, kind, defaults, *, top, width, height):
    # An alarm asks for this instant: over a range, Grafana would show a dead daemon's last value.
    when = {"instant": kind == "stat", "range": kind != "stat"}
    for index, panel in enumerate(panels):
        row, column = divmod(index, _GRID_WIDTH // width)
        yield {
            "type": kind,
            "title": panel.title,
            "description": panel.description,
            "datasource": _SOURCE,
            "gridPos": {"x": column * width, "y": top + row * height, "w": width, "h": height},
            "fieldConfig": {"defaults": {"unit": panel.unit, **defaults}, "overrides": []},
            "targets": [
                {"refId": chr(ord("A") + n), "expr": _scoped(query), "legendFormat": legend, **when}
                for n, (legend, query) in enumerate(panel.queries.items())
            ],
        }


def _scoped(query):
    return _METRIC.sub(lambda m: f"{m[1]}{{{','.join(filter(None, (_SCOPE, m[2])))}}}", query)


def _variable(label, series):
    return {
        "name": label,
        "type": "query",
        "datasource": _SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # Whenever the time range changes.
        "multi": True,
        "includeAll": True,
        "current": {"text": "All", "value": "$__all"},
    }
