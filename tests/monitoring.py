"""What deploy/monitoring holds."""

import json

import yaml

from tests.build import DEPLOY

ALERTS_FILE = DEPLOY / "monitoring" / "alerts.yaml"
ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load(ALERTS_FILE.read_text())["groups"]
    for rule in group["rules"]
}
DASHBOARD = json.loads((DEPLOY / "monitoring" / "dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
