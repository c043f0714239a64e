"""The README's commands, run as they are printed."""

import json
import re
import shlex
from itertools import islice

import pytest

from tests.manual.test_references import ROOT, assert_in_schema
from tests.support.pipeline import generated, write_records
from tests.support.streams import pustream, write_csv
from tests.support.worker import Worker

README = (ROOT / "README.md").read_text().replace("\\\n", "")
COMMANDS = {
    words[1]: words[1:] for words in map(shlex.split, re.findall(r"^pustream [a-z]+ -?.*-.*", README, re.M))
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_csv(tmp_path / "inliers.csv", list(islice(generated(1, 0), 1000)))
    write_records(tmp_path / "sample.jsonl", islice(generated(), 300))
    monkeypatch.chdir(tmp_path)


def test_the_alert_that_it_shows_is_a_verdict():
    assert_in_schema(json.loads(re.search(r"```json\n(.*?)```", README, re.DOTALL)[1]))


def test_check_and_replay(folder):
    assert "1,000 inliers" in pustream(*COMMANDS["check"], check=True).stdout
    assert json.loads(pustream(*COMMANDS["replay"], check=True).stdout.splitlines()[0])["outlier"]


def test_run_makes_its_topics_and_produces_alerts(folder, pipeline):
    alerts = f"{pipeline.group}-new"
    ours = {"localhost:9092": pipeline.broker.servers, "events": pipeline.input, "alerts": alerts}
    words = [ours.get(word, word) for word in COMMANDS["run"]]
    pipeline.workers.append(Worker(*words, "--group-id", pipeline.group, "--metrics-port", "0"))
    pipeline.send(500)
    pipeline.drain()
    verdicts = [json.loads(message.value()) for message in pipeline.client.read(alerts)]
    assert verdicts
    assert all(verdict["outlier"] for verdict in verdicts)
