"""Holds a report against the installed JSON Schema."""

import json
from functools import cache
from typing import Any

from support.paths import PREFIX

try:
    import jsonschema_rs
except ImportError:  # On a machine that only runs the GPU tests.
    jsonschema_rs = None

SCHEMA = PREFIX / "share/vramtrace/report.schema.json"


@cache
def _validator() -> Any:
    """Users' copy allows new fields. This one does not, so that none goes undescribed."""
    schema = json.loads(SCHEMA.read_text())
    for part in (schema, *schema["$defs"].values()):
        if "properties" in part:
            part["additionalProperties"] = False
    return jsonschema_rs.validator_for(schema)


def _explain(error: Any) -> list[str]:
    """For a field that may be null, what is wrong with it as the other thing that it may be."""
    if branches := getattr(error.kind, "context", None):
        return [line for inner in branches[0] for line in _explain(inner)]
    return [f"{'/'.join(map(str, error.instance_path))}: {error.message[:200]}"]


def violations(report: Any) -> list[str]:
    if jsonschema_rs is None or not SCHEMA.exists():  # test_schema.py insists on both.
        return []
    return [line for error in _validator().iter_errors(report) for line in _explain(error)]
