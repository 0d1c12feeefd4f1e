"""Prints deploy/policy.schema.json. It describes the usual spelling; the loader also takes looser ones."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from extender.policy.model import Policy


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """An empty default stands for an absent key, and need not be a value that the file could hold."""
        plain = self.generate_inner(schema["schema"])
        return super().default_schema(schema) if schema["default"] and "$ref" not in plain else plain


def text() -> str:
    schema = Policy.model_json_schema(schema_generator=_Generator)
    return json.dumps({"$schema": _Generator.schema_dialect, **schema}, indent=2) + "\n"


if __name__ == "__main__":
    print(text(), end="")
