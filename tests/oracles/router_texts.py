"""Model-written support messages in many languages, and states built from them, for comparing two routers."""

from pathlib import Path

LETTER = (
    "Thanks for getting in touch. We have looked into this and will reply as soon as we can.\n{}\nSent from my phone"
)


def states():
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    texts = [text for line in lines if not line.startswith("#") for text in line.split(" | ") if text]
    tickets = [{"id": 7, "subject": "New ticket from the web form", "body": text} for text in texts[::7]]
    chats = [[{"role": "agent", "text": "How can I help you with that?"}, {"text": text}] for text in texts[3::11]]
    return [*texts, *tickets, *chats, *(LETTER.format(text) for text in texts[5::13])]
