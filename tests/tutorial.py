"""The tutorial's own text, for the tests that follow it."""

import re
import shutil

from tests.build import DEPLOY

TEXT = (DEPLOY.parent / "docs" / "tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TEXT, re.DOTALL)


def save_files(folder):
    """What a reader has, once they have saved what it tells them to."""
    shutil.copytree(DEPLOY.parent / "examples", folder / "examples")
    for name, text in re.findall(r"Save \w+ as `(.+?)`.*?```\w+\n(.*?)```", TEXT, re.DOTALL):
        (folder / name).write_text(text)
