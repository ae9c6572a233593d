"""The JSON Schema. Every other test's report is held against it too, as Report.json reads it."""

import json

import jsonschema_rs
import pytest

from support.paths import ROOT
from support.schema import SCHEMA, violations
from support.tracking import Report


@pytest.fixture
def report():
    return Report("report", ROOT / "tests/fixtures/killed_job").json


def test_it_is_a_schema():
    jsonschema_rs.meta.validate(json.loads(SCHEMA.read_text()))


@pytest.mark.parametrize(
    ("field", "value"),
    [("id", "7"), ("verdict", "lost"), ("bytes", -1), ("bytes", None), ("device", "gpu0")],
)
def test_a_wrong_value_is_refused(report, field, value):
    report["processes"][0]["findings"][0][field] = value
    (violation,) = violations(report)
    assert violation.startswith(f"processes/0/findings/0/{field}: ")


def test_a_missing_field_is_refused(report):
    del report["merged"]["findings"][0]["fix"]
    assert violations(report) == ['merged/findings/0: "fix" is a required property']


def test_a_new_field_fails_our_tests_and_not_a_users_check(report):
    report["processes"][0]["devices"]["cuda:0"]["novelty"] = 1
    assert "novelty" in violations(report)[0]
    assert jsonschema_rs.is_valid(json.loads(SCHEMA.read_text()), report)
