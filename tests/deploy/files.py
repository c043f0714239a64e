"""The files under deploy/, and the programs that check them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def load(name):
    text = (DEPLOY / name).read_text()
    return json.loads(text) if name.endswith(".json") else yaml.safe_load(text)


def rules():
    return [rule for group in load("prometheus/alerts.yml")["groups"] for rule in group["rules"]]


def alerts():
    return {rule["alert"]: rule for rule in rules() if "alert" in rule}


def instructions():
    """The Dockerfile as (instruction, argument) pairs."""
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and not line.startswith("#")]


def image_environment():
    return dict(pair.split("=", 1) for pair in dict(instructions())["ENV"].split())


def require(*alternatives):
    """The first of these programs that is installed. With none, the test is skipped."""
    for program in alternatives:
        if shutil.which(program):
            return program
    pytest.skip(f"{' or '.join(alternatives)} is not installed")


def run(*command, status=0, **options):
    """What the command printed, on standard output and on standard error."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == status, f"{command}:\n{result.stdout}{result.stderr}"
    return result
