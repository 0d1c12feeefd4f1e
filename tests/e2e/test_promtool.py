"""The alert rules and the dashboard's queries, as Prometheus's own tool judges them."""

import json
import subprocess

import pytest

from loadtests.rig.binaries import tool
from tests.monitoring import ALERTS, ALERTS_FILE, PANEL_QUERIES

ONE = {"job": "reprieve", "instance": "a"}
OTHER = 'reprieve_policy_info{instance="b",job="reprieve",hash="%s"}'
BUCKET = 'reprieve_request_seconds_bucket{verb="preempt",le="%s"}'
PREEMPTED = 'reprieve_protected_preempted_%s{scheduler="%s"}'
# A sample a minute, for an hour.
ZERO, RISING, LATELY = "0x60", "0+1x60", "0x54 1x5"
HEALTHY = {
    "up{}": "1x60",
    'up{instance="not-an-extender",job="pods"}': ZERO,
    "reprieve_ready{}": "1x57 0 1 1",  # a watch broke, and came back
    'reprieve_mirror_age_seconds{kind="Pod"}': "30x60",
    'reprieve_request_errors_total{verb="preempt"}': "0x57 3x2",
    **dict.fromkeys((BUCKET % bound for bound in ("0.001", "1.0", "2.0", "+Inf")), RISING),
    'reprieve_preemptions_total{outcome="evict"}': RISING,
    'reprieve_preemptions_total{outcome="victims-unconfirmed"}': LATELY,
    'reprieve_preemptions_total{outcome="backing-off"}': ZERO,
    "reprieve_clock_skew_seconds{}": "1x57 60 1 1",
    'reprieve_api_writes_total{write="event",result="ok"}': RISING,
    'reprieve_api_writes_total{write="event",result="failed"}': LATELY,
    'reprieve_unreadable_objects_total{kind="Pod"}': ZERO,
    "reprieve_unwatched_owner_kinds{}": "0x57 1 0 0",
    "reprieve_policy_last_reload_successful{}": "1x60",
    "reprieve_tls_last_reload_successful{}": "1x60",
    'reprieve_policy_info{hash="1"}': "1x60",
    OTHER % "1": "1x60",
    'reprieve_plugin_errors_total{kind="cost",plugin="mine.py"}': ZERO,
    'reprieve_overrides_total{rule="games"}': ZERO,
    PREEMPTED % ("total", "default-scheduler"): "0x10 1x49",  # long ago
    PREEMPTED % ("timestamp_seconds", "default-scheduler"): "0x10 660x49",
    "reprieve_routing_down{}": "0x57 1 0 0",
    'reprieve_held_back_total{rule="games"}': LATELY,
}
# What differs from health, and the alert's labels.
TROUBLES = {
    "ReprieveDown": ({"up{}": "1x54 0x5", "reprieve_ready{}": "1x54 stale"}, ONE),
    "ReprieveAbsent": ({"reprieve_ready{}": "1x40 stale"}, {}),
    "ReprieveNotReady": (
        {"reprieve_ready{}": "1x40 0x19", 'reprieve_mirror_age_seconds{kind="Pod"}': "0x40 60+60x19"},
        ONE,
    ),
    "ReprieveMirrorStale": ({'reprieve_mirror_age_seconds{kind="Pod"}': "0x40 60+60x19"}, ONE),
    "ReprieveRequestErrors": (
        {'reprieve_request_errors_total{verb="preempt"}': RISING},
        ONE | {"verb": "preempt"},
    ),
    "ReprieveSlow": ({BUCKET % "0.001": ZERO, BUCKET % "1.0": ZERO}, ONE | {"verb": "preempt"}),
    "ReprieveVictimsUnconfirmed": (
        {'reprieve_preemptions_total{outcome="victims-unconfirmed"}': RISING},
        ONE | {"outcome": "victims-unconfirmed"},
    ),
    "ReprieveWritesFailing": (
        {'reprieve_api_writes_total{write="event",result="failed"}': RISING},
        ONE | {"write": "event", "result": "failed"},
    ),
    "ReprieveUnreadableObjects": (
        {'reprieve_unreadable_objects_total{kind="Pod"}': LATELY},
        ONE | {"kind": "Pod"},
    ),
    "ReprieveOwnersUnwatched": ({"reprieve_unwatched_owner_kinds{}": "0x40 1x19"}, ONE),
    "ReprievePolicyBroken": ({"reprieve_policy_last_reload_successful{}": "1x50 0x9"}, ONE),
    "ReprievePoliciesDiffer": ({OTHER % "2": "1x60"}, {"job": "reprieve"}),
    "ReprieveCertificatesBroken": ({"reprieve_tls_last_reload_successful{}": "1x50 0x9"}, ONE),
    "ReprievePluginErrors": (
        {'reprieve_plugin_errors_total{kind="cost",plugin="mine.py"}': LATELY},
        ONE | {"kind": "cost", "plugin": "mine.py"},
    ),
    "ReprieveProtectionOverridden": (
        {'reprieve_overrides_total{rule="games"}': LATELY},
        ONE | {"rule": "games"},
    ),
    "ReprieveProtectedPodPreempted": (
        {PREEMPTED % ("total", "new"): "_x55 1x4", PREEMPTED % ("timestamp_seconds", "new"): "_x55 3300x4"},
        ONE | {"scheduler": "new"},
    ),
    "ReprieveRoutingDown": ({"reprieve_routing_down{}": "0x50 1x9"}, ONE),
    "ReprievePreemptorsBackingOff": (
        {'reprieve_preemptions_total{outcome="backing-off"}': LATELY},
        ONE | {"outcome": "backing-off"},
    ),
    "ReprieveClockSkew": ({"reprieve_clock_skew_seconds{}": "-60x60"}, ONE),
    "ReprievePreemptorsHeldBack": (
        {'reprieve_held_back_total{rule="games"}': RISING},
        ONE | {"rule": "games"},
    ),
}


def promtool(*arguments):
    result = subprocess.run([tool("promtool"), *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def scraped(series):
    return series if "instance=" in series else series.replace("{", '{job="reprieve",instance="a",')


def test_the_rules_are_accepted():
    assert f"SUCCESS: {len(ALERTS)} rules" in promtool("check", "rules", ALERTS_FILE)


@pytest.mark.parametrize(
    ("alert", "changes", "labels"),
    [
        (None, {}, {}),
        *((alert, *TROUBLES[alert]) for alert in ALERTS),
        ("ReprieveDown", {'up{instance="never-up",job="reprieve"}': ZERO}, ONE | {"instance": "never-up"}),
        (
            "ReprieveDown",
            {
                'up{instance="c",job="pods"}': "1x54 0x5",
                'reprieve_ready{instance="c",job="pods"}': "1x54 stale",
            },
            {"instance": "c", "job": "pods"},
        ),
        (
            "ReprieveUnreadableObjects",
            {'reprieve_unreadable_objects_total{kind="Node"}': "_x55 3x4"},
            ONE | {"kind": "Node"},
        ),
    ],
)
def test_each_trouble_fires_its_own_alert_and_no_other(alert, changes, labels, tmp_path):
    def expected(name):
        rule = ALERTS[name]
        firing = {"exp_labels": labels | rule["labels"], "exp_annotations": rule["annotations"]}
        return {"eval_time": "60m", "alertname": name, "exp_alerts": [firing] if name == alert else []}

    case = {
        "interval": "1m",
        "input_series": [
            {"series": scraped(key), "values": text} for key, text in (HEALTHY | changes).items()
        ],
        "alert_rule_test": list(map(expected, ALERTS)),
    }
    (tmp_path / "test").write_text(json.dumps({"rule_files": [str(ALERTS_FILE)], "tests": [case]}))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test")


def test_the_dashboards_queries_parse(tmp_path):
    rules = [
        {"record": f"panel:{i}", "expr": query.replace("$__rate_interval", "5m")}
        for i, query in enumerate(PANEL_QUERIES)
    ]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"SUCCESS: {len(rules)} rules" in promtool("check", "rules", tmp_path / "rules")
