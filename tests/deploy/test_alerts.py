"""Every alert is shown firing and staying quiet, by `promtool test rules`."""

from pathlib import Path

import yaml

from tests.deploy.files import DEPLOY, alerts, require, run

CASES = Path(__file__).with_name("alerts.test.yml")


def test_promtool_accepts_the_configuration_and_the_rules():
    run(require("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")


def test_the_alerts_behave_as_the_cases_say():
    run(require("promtool"), "test", "rules", CASES)


def test_the_cases_show_each_alert_firing_and_quiet():
    cases = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for case in cases for check in case.get("alert_rule_test", [])]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == alerts().keys()
    assert {check["alertname"] for check in checks if not check.get("exp_alerts")} == alerts().keys()
