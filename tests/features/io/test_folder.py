import json
from pathlib import Path
from typing import ClassVar

import pytest

from mgmi.features.errors import InputError
from mgmi.features.io.folder import Contents


class Third(Contents):
    noun: ClassVar[str] = "box"
    remedy: ClassVar[str] = "Pack it again."
    format_version: int = 3
    steps: list[int]

    @classmethod
    def migrate(cls, values, version):
        return values | {"steps": [*values["steps"], version]}


def parsed(version):
    text = json.dumps({"format_version": version, "files": {}, "inputs": [], "steps": []})
    return Third.parse(text.encode(), Path("box/box.json"))


@pytest.mark.parametrize(("version", "steps"), [(1, [1, 2]), (2, [2]), (3, [])])
def test_an_older_listing_takes_each_step_and_keeps_its_version(version, steps):
    assert (parsed(version).steps, parsed(version).format_version) == (steps, version)


def test_a_newer_listing_is_refused():
    with pytest.raises(InputError, match=r"version 4, .* a box up to version 3\. Upgrade"):
        parsed(4)


@pytest.mark.parametrize("text", [b"", b"[]", b"{}", b"\xff", b'{"format_version": "1"}'])
def test_any_other_text_is_damage(text):
    with pytest.raises(InputError, match=r"box/box\.json is damaged.*Pack it again"):
        Third.parse(text, Path("box/box.json"))
