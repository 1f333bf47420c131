"""`python -m tests.schema` rewrites the schema's conditions from the table of platform keys."""

import json
import re

from pytest_rockskip.platform import gpus, keys
from tests.docs_examples import ROOT

BOUND = r"(~=|===?|!=|<=?|>=?)\s*v?[0-9][0-9A-Za-z.+*]*"


def any_case(pattern):
    """JSON Schema's patterns have no flag for it."""

    def both(found):
        text = found[0]
        if text[0] == "[":
            return text[:-1] + "".join(re.findall("[a-z](?:-[a-z])?", text)).upper() + "]"
        return text if text[0] == "\\" else f"[{text.upper()}{text.lower()}]"

    return re.sub(r"\\.|\[.*?\]|[A-Za-z]", both, pattern)


def matching(*patterns):
    return {"type": "string", "pattern": f"^({any_case('|'.join(patterns))})$"}


def words(choices, *patterns):
    """The list is what an editor offers."""
    return {"anyOf": [{"enum": list(choices)}, matching(*choices, *patterns)]}


def limits(number):
    limit = rf"\s*(==|!=|<=?|>=?)\s*{number}\s*"
    return f"{limit}(,{limit})*"


def one_or_many(name):
    one = {"$ref": f"#/definitions/{name}"}
    return {"anyOf": [one, {"type": "array", "minItems": 1, "items": one}]}


def with_conditions(schema):
    nvidia = gpus.NVIDIA_TARGET.pattern
    targets = (f"({gpus.AMD_TARGET.pattern}|{nvidia})(:.*)?", keys.TARGET_PATTERN.pattern, limits(nvidia))
    values = {
        "os": words(keys.SYSTEMS),
        "backend": words(keys.BACKENDS, keys.NAME.pattern),
        "target": words([*gpus.FAMILIES, *gpus.INTEL_CODE_NAMES], *targets),
        "gpu": {"anyOf": [{"$ref": "#/definitions/target"}, matching("[a-z0-9_*]+")]},
        "number": {"anyOf": [{"type": "integer", "minimum": 0}, matching("[0-9]+", limits("[0-9]+"))]},
        "machine": words(keys.MACHINES, *keys.MACHINE_SYNONYMS),
        "versions": {
            "type": "string",
            "pattern": rf"^\s*([0-9][0-9A-Za-z.+*]*|{BOUND}(\s*,\s*{BOUND})*)\s*$",
        },
    }
    properties = {}
    for name, key in keys.KEYS.items():
        value = one_or_many({keys.Version: "versions", keys.Number: "number"}.get(type(key), name))
        if name == keys.PACKAGES:
            value = {"type": "object", "minProperties": 1, "additionalProperties": value}
        properties[name] = {"description": key.meaning, **value}
    condition = {
        "type": "object",
        "additionalProperties": False,
        "properties": properties,
        "if": {"required": ["backend"]},
        "else": {"properties": {"gpu": one_or_many("target")}},
    }
    return {**schema, "definitions": {**schema["definitions"], "condition": condition, **values}}


if __name__ == "__main__":
    path = ROOT / "pytest_rockskip/rockskip.schema.json"
    path.write_text(json.dumps(with_conditions(json.loads(path.read_text())), indent=2) + "\n")
