"""What users stored with each release. A folder has the name of the release's commit.

To add a release, save its policies, chart values and example plugins, and the scheduler configs, logs and
recordings that it writes. Leave out a file that an earlier folder has, other than the chart's. Then add the
new names in its user docs to names.yaml. Never edit a file to make a test pass: that hides a broken promise.
"""

from pathlib import Path

import pytest
import yaml

FOLDER = Path(__file__).parent
NAMES = yaml.safe_load((FOLDER / "names.yaml").read_text())


def each_file(*patterns):
    """Give a test, as `file`, each path that matches in any release's folder."""
    files = sorted(file for pattern in patterns for file in FOLDER.glob(f"*/{pattern}"))
    assert files
    return pytest.mark.parametrize("file", files, ids=lambda file: str(file.relative_to(FOLDER)))
