"""Where the tests find the project, and keep what they download between runs."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("OLLAYA_TEST_CACHE", Path.home() / ".cache" / "ollaya-tests"))
