"""What a person does on the page, and the texts that must stay text."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.server import TIMEOUT

NOWHERE = "not an address"  # copied code has to name its server itself
MARKUP = "<img src=x onerror=alert(1)><b>"
AWKWARD = f'{MARKUP} it\'s "$HOME" `id` \\n\\ \'\'\' """\nJSON\né 😀 !! true'
# JavaScript's own objects would put the label "1" first, and would lose "__proto__".
ODD_QUESTIONS = {
    MARKUP: {"type": "choice", "criteria": {MARKUP: 'It\'s "odd".', "2": None, "1": None, "__proto__": None}},
    "10": {"type": "score", "criteria": ["1", "2", "3"]},
    "text": {"type": "noul", "instructions": "It is late."},
}
PHONE = {"viewport": {"width": 360, "height": 640}}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go(page, view):
    page.locator("nav").get_by_role("link", name=view).click()
    expect(page.locator(f"#{view.lower()}")).to_be_visible()


def connect(page, key):
    page.get_by_label("API key").fill(key)
    press(page, "Connect")


def enter(page, label, text):
    field = page.get_by_label(label, exact=True).last
    field.fill(text)
    field.press("Enter")


def set_questions(page, questions):
    press(page, "JSON")
    page.get_by_role("textbox", name="Questions as JSON").fill(json.dumps(questions))
    press(page, "Form")


def decide(page, button="Decide"):
    """Press Decide, and give the request and the response."""
    with page.expect_response("**/api/decide") as reply:
        press(page, button)
    expect(page.locator("#answers[aria-busy]")).to_have_count(0)
    return json.loads(reply.value.request.post_data), reply.value.json()


def paste(page, lines):
    page.get_by_role("textbox", name="Texts").fill("\n".join(lines))
    press(page, "Add the lines")


def add_question(page, labels):
    press(page, "+ Question")
    for label in labels:
        enter(page, "New label", label)


def open_table(page, path, **roles):
    page.locator("#states-file").set_input_files(path)
    for column, role in roles.items():
        page.get_by_label(f"The column {column}", exact=True).select_option(role)
    page.locator("#add-table").click()
    expect(page.locator("#preview")).to_be_hidden()


def on_card(page):
    return page.locator("#card .state").text_content()


def download(page, button, folder):
    with page.expect_download() as saved:
        page.get_by_role("button", name=button).click()
    saved.value.save_as(folder / saved.value.suggested_filename)
    return folder / saved.value.suggested_filename


def table_of(page, folder):
    go(page, "Data")
    with download(page, "table.csv", folder).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def copied(page, within):
    """Press Copy, and paste into a field that is there for the moment."""
    button = page.locator(within).get_by_role("button", name=re.compile("Copy|Copied")).element_handle()
    button.evaluate("""(button) => {
        const watch = (done) => new MutationObserver(() => button.textContent === "Copied" && done());
        button.written = new Promise((done) => watch(done).observe(button, { childList: true }));
    }""")
    button.click()
    button.evaluate("(button) => button.written")  # the clipboard is written after the click has returned
    field = page.evaluate_handle("document.body.appendChild(document.createElement('textarea'))")
    field.press("Control+V")
    return field.evaluate("(field) => (field.remove(), field.value)")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def run(command, server, folder=None):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = server.env | {"PATH": path, "no_proxy": "*", "OLLAYA_HOST": NOWHERE}
    return subprocess.check_output(command, env=env, cwd=folder, text=True, timeout=TIMEOUT)
