"""Writes goldens/router.json. In the peers' environment: python -m tests.oracles.router"""

import json
from pathlib import Path

import laya

from tests.oracles.router_texts import states

if __name__ == "__main__":
    router = laya.Router(default="english")
    routes = [router.route(state, {})["model"] for state in states()]
    (Path(__file__).parents[1] / "goldens/router.json").write_text(json.dumps(routes) + "\n")
