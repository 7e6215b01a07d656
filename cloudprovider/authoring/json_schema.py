"""The config's JSON Schema. It describes what users type, where the models hold what is read.

A key's description comes from `Field(description=...)`, or else from `keys.yaml`: the one here for
the core, and the one in a backend's package for that backend.
"""

import sys
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from importlib.resources import files
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from cloudprovider.config.schema import BackendBasics, Root
from cloudprovider.sdk import Backend, format_bytes
from cloudprovider.units import DURATION, QUANTITY

Json = dict[str, Any]

# The loader takes every scalar as text, so quotes make no difference, and `1.10` can be a string.
_SCALAR = ["string", "number", "boolean"]
_BOOLEAN = "|".join(
    "".join(f"[{letter}{letter.upper()}]" for letter in word)
    for word in ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "0", "1")
)


def build(warn: Callable[[str], None]) -> Json:
    definitions: Json = {}

    def of(model: type[BaseModel], package: str, prefix: str = "") -> Json:
        generator = _AsTyped(_descriptions(package), prefix)
        schema = generator.generate(model.__pydantic_core_schema__)
        definitions.update({prefix + name: part for name, part in schema.pop("$defs", {}).items()})
        # That of a model which refers to itself is only a reference.
        return dict(definitions[schema["$ref"].rpartition("/")[2]]) if "$ref" in schema else schema

    root, basics = of(Root, __package__), of(BackendBasics, __package__)
    cases, machines, backends = [], [], _installed(warn)
    for kind, backend in backends.items():
        package = sys.modules[backend.__module__].__package__ or ""
        settings = of(backend.settings_model, package, f"{kind}.")
        settings["properties"] = basics["properties"] | settings["properties"]
        is_this = {"properties": {"type": {"const": kind}}, "required": ["type"]}
        cases.append({"if": is_this, "then": settings})
        machine = of(backend.machine_model, package, f"{kind}.")
        machine.pop("required", None)  # A group that only adopts needs none.
        machines.append(machine)
    basics["properties"]["type"] |= {"enum": list(backends)}
    any_backend = basics | {"additionalProperties": True, "allOf": cases}
    root["properties"]["backends"]["additionalProperties"] = any_backend
    _fit_to_backends(definitions["GroupSettings"], machines)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "hotnode's config",
        **root,
        "patternProperties": {"^x-": {"description": "Ignored: a place for YAML anchors."}},
        "definitions": definitions,
    }


def _fit_to_backends(group: Json, machines: list[Json]) -> None:
    # A schema cannot follow the group's `backend` to its type, so any backend's section passes.
    description = group["properties"]["machine"]["description"]
    group["properties"]["machine"] = {"description": description, "anyOf": machines}
    group["required"].remove("maxSize")
    group["dependencies"] = {"cpu": ["maxSize"], "machine": ["maxSize"]}


def _installed(warn: Callable[[str], None]) -> dict[str, type[Backend[Any, Any]]]:
    backends = {}
    for entry in sorted(entry_points(group="hotnode.backends"), key=lambda entry: entry.name):
        try:
            backends[entry.name] = entry.load()
        except Exception as error:
            warn(f"backend {entry.name} does not load, and is left out: {error}")
    return backends


def _descriptions(package: str) -> Mapping[str, Mapping[str, str]]:
    """By the model's name, and then by key."""
    if not (package and (file := files(package) / "keys.yaml").is_file()):
        return {}
    return dict(yaml.load(file.read_bytes(), yaml.BaseLoader))


class _AsTyped(GenerateJsonSchema):
    def __init__(self, descriptions: Mapping[str, Mapping[str, str]], prefix: str) -> None:
        super().__init__(ref_template=f"#/definitions/{prefix}{{model}}")
        self._descriptions = descriptions

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        # Those are the class's name and docstring, which are for its maintainers.
        for key in ("title", "description"):
            result.pop(key, None)
        for model in schema["cls"].__mro__:
            for key, text in self._descriptions.get(model.__name__, {}).items():
                result["properties"].get(key, {}).setdefault("description", text)
        return result

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": _SCALAR}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        quoted = {"type": ["integer", "string"], "pattern": "^[+-]?[0-9_]+$"}
        return super().int_schema(schema) | quoted

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        quoted = {"type": ["number", "string"], "pattern": "^[+-]?[0-9_.]+([eE][+-]?[0-9]+)?$"}
        return super().float_schema(schema) | quoted

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"type": ["boolean", "string"], "pattern": f"^({_BOOLEAN})$"}

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """Text goes to the function first, and only that knows its form, as in `cpu: 2000m`."""
        result = super().function_before_schema(schema)
        if (
            schema["schema"]["type"] in ("int", "float")
            and "json_schema_input_schema" not in schema
        ):
            result.pop("pattern", None)
        return result

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        result = super().default_schema(schema)
        default = result.pop("default", None)
        patterns = {each.get("pattern") for each in result.get("anyOf", [result])}
        if QUANTITY in patterns:
            default = format_bytes(default) if isinstance(default, int) else None
        elif DURATION in patterns:
            default = _duration(default) if default else None
        # A section's default is that of each of its keys.
        return (
            result
            if default is None or isinstance(default, dict)
            else result | {"default": default}
        )


def _duration(seconds: float) -> str:
    whole = (f"{seconds / n:g}{unit}" for unit, n in (("h", 3600), ("m", 60)) if not seconds % n)
    return next(whole, f"{seconds:g}s")
