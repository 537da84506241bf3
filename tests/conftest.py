"""Every module of tests/support may define fixtures; all tests see them."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # where `make test` puts promtool

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [f"tests.support.{path.stem}" for path in sorted(Path(__file__).parent.glob("support/*.py"))]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
