import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.paths import ROOT
from tests.support.server import TIMEOUT, Server

README = (ROOT / "README.md").read_text()


def test_a_newcomers_commands_answer(tmp_path, small_registry):
    """From an empty store, on small models that have the real names."""
    (script,) = re.findall(r"^```sh\n(.*?)^```", README, re.M | re.S)
    with Server(tmp_path, OLLAYA_REGISTRY=small_registry, no_proxy="*") as server:
        env = server.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = ["sh", "-ec", script.replace("http://127.0.0.1:11435", server.url)]
        *rows, reply = subprocess.check_output(command, env=env, input="", text=True, timeout=TIMEOUT).splitlines()
    assert [row.split()[0] for row in rows] == ["intent", "is_urgent", "frustration", "refund_requested", "churn_risk"]
    assert 0 <= json.loads(reply)["answers"]["late"]["noul"] <= 1


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                    page.name
                )
