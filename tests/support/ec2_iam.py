"""Enough of IAM's evaluation to judge requests about instances that exist."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/ec2-iam-policy.json"


def example_statements():
    return json.loads(EXAMPLE.read_text())["Statement"]


def allows(statements, action, instance_tags, request_tags):
    context = {f"aws:ResourceTag/{key}": [value] for key, value in instance_tags.items()}
    context |= {f"aws:RequestTag/{key}": [value or ""] for key, value in request_tags.items()}
    context["aws:TagKeys"] = list(request_tags)
    effects = {
        statement["Effect"]
        for statement in statements
        if f"ec2:{action}" in statement["Action"]
        and all(
            _holds(operator, context.get(key, []), [wanted] if isinstance(wanted, str) else wanted)
            for operator, conditions in statement.get("Condition", {}).items()
            for key, wanted in conditions.items()
        )
    }
    return effects == {"Allow"}


def _holds(operator, values, wanted):
    alike = [any(fnmatchcase(value, pattern) for pattern in wanted) for value in values]
    return {
        "StringEquals": any(value in wanted for value in values),
        "StringEqualsIfExists": all(value in wanted for value in values),
        "StringLike": any(alike),
        "ForAllValues:StringLike": all(alike),  # As in IAM, true of a request with no values.
        "Null": wanted == [str(not values).lower()],
    }[operator]
