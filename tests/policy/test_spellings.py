"""A policy as people type and save it means the same as a clean one."""

import json
from pathlib import Path

import pytest
import yaml

from extender.policy.file import parse
from tests.released.stored import FOLDER

CLEAN = (FOLDER / "69ae1a6/policies/every-key.yaml").read_text()
SPELLINGS = yaml.safe_load(Path(__file__).with_name("spellings.yaml").read_bytes())


@pytest.mark.parametrize("usual", SPELLINGS)
def test_another_spelling(usual):
    assert usual in CLEAN
    for other in SPELLINGS[usual]:
        assert parse(CLEAN.replace(usual, other).encode()).policy == parse(CLEAN.encode()).policy, other


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_yaml_or_json_with_a_byte_order_mark(encoding):
    for text in (CLEAN, json.dumps(yaml.safe_load(CLEAN), indent="\t")):
        assert parse(f"\ufeff{text}".encode(encoding)).policy == parse(CLEAN.encode()).policy
