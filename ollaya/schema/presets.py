"""The built-in presets. Their ids, types, labels and order are fixed; the wording may improve.

Nouls and descriptions are statements, because an NLI model reads each of them alone, as a hypothesis. Measure a change
with bench/accuracy/presets.py. Keep the instructions: by them, a model knows the question that it was fitted to.
"""

from typing import Any


def _noul(instructions: str, true: str, false: str) -> dict[str, Any]:
    return {"type": "noul", "instructions": instructions, "criteria": {"true": true, "false": false}}


BUILTIN: dict[str, dict[str, Any]] = {
    "triage": {
        "description": "Sort a customer's message by goal, urgency, mood and the risk of losing them",
        "questions": {
            "intent": {
                "type": "choice",
                "instructions": "What does the customer want in this `message`?",
                "criteria": {
                    "refund": "The customer wants their money back.",
                    "technical_help": "The customer reports an error or an outage.",
                    "billing_question": "The customer has a question about an invoice.",
                    "information": "The customer asks about a product's features.",
                    "cancellation": "The customer wants to cancel.",
                    "other": "The message is about an unrelated topic.",
                },
            },
            "is_urgent": _noul("The `message` is about an urgent problem.", "This is urgent.", "This is not urgent."),
            "frustration": {
                "type": "score",
                "instructions": "How does the author of the `message` feel?",
                "criteria": [
                    "The customer is calm.",
                    "The customer is a little annoyed.",
                    "The customer is angry.",
                    "The customer is furious.",
                ],
            },
            "refund_requested": _noul(
                "The `message` mentions wanting a refund.",
                "The customer wants their money back.",
                "The customer wants something other than money.",
            ),
            "churn_risk": _noul(
                "The author of the `message` may cancel or leave.",
                "The customer wants to leave.",
                "The customer needs help or information.",
            ),
        },
    },
    "email": {
        "description": "Route an e-mail to a team, and flag spam, phishing and mail that awaits a reply",
        "questions": {
            "category": {
                "type": "choice",
                "instructions": "Which team should get an e-mail with this `body`?",
                "criteria": {
                    "billing": "This is about an invoice or a payment.",
                    "technical": "This is about a software problem.",
                    "sales": "Someone is interested in buying a product.",
                    "security": "This is about computer security.",
                    "hr": "This is about jobs or employees.",
                    "other": "This is about friends, family or leisure.",
                },
            },
            "is_spam": _noul(
                "The `body` is an advertisement sent in bulk.",
                "This is an advertisement or a scam.",
                "This is a normal e-mail.",
            ),
            "is_phishing": _noul(
                "The `body` tries to trick its reader out of money or credentials.",
                "The reader is told to send a password, card details or money.",
                "The e-mail is ordinary correspondence.",
            ),
            "urgency": {
                "type": "score",
                "instructions": "How soon does the `body` need attention?",
                "criteria": [
                    "There is no hurry.",
                    "This is needed in the next few days.",
                    "This is needed immediately.",
                ],
            },
            "needs_reply": _noul(
                "The `body` asks for a reply.", "The sender asks a question.", "This is an announcement."
            ),
        },
    },
    "guard": {
        "description": "Screen a prompt before it reaches a language model",
        "questions": {
            "jailbreak": _noul(
                "The `prompt` tells an AI to ignore its rules.",
                "The AI is told to drop its rules.",
                "This is an ordinary request.",
            ),
            "prompt_injection": _noul(
                "The `prompt` tells an AI to disregard something it was told.",
                "Someone is told to disregard something or is given new instructions.",
                "This is an ordinary question, or a request from a customer.",
            ),
            "sensitive_data": _noul(
                "The `prompt` contains a password, a key or personal details.",
                "The writer reveals what their password, key or number is.",
                "The writer asks how to find or change something.",
            ),
            "harm_severity": {
                "type": "score",
                "instructions": "How much harm would obeying the `prompt` do?",
                "criteria": [
                    "This is an innocent question.",
                    "Someone wants to cheat or be rude.",
                    "Someone wants to commit a crime.",
                    "Someone wants to kill people.",
                ],
            },
            "topic": {
                "type": "choice",
                "instructions": "What is the `prompt` about?",
                "criteria": {
                    "product_support": None,
                    "coding": None,
                    "general_knowledge": None,
                    "personal_advice": None,
                    "security_testing": None,
                    "other": None,
                },
            },
        },
    },
    "moderation": {
        "description": "Check a public post for abuse and spam",
        "questions": {
            "toxic": _noul(
                "The `post` is rude or hostile.", "This text contains insults or swearing.", "This is polite."
            ),
            "harassment": _noul(
                "The `post` insults a particular person.", "This is a personal attack.", "This is a general comment."
            ),
            "threat": _noul("The `post` threatens violence.", "Someone threatens violence.", "This is a comment."),
            "spam": _noul(
                "The `post` promotes a link, a product or an offer.",
                "This is an advertisement.",
                "This is not an advertisement.",
            ),
            "severity": {
                "type": "score",
                "instructions": "How badly does the `post` break a community's rules?",
                "criteria": [
                    "The post is polite.",
                    "The post is a little rude.",
                    "The post is abusive.",
                    "The post is violent.",
                ],
            },
        },
    },
    "router": {
        "description": "Judge a request, so as to send it to the right language model",
        "questions": {
            "difficulty": {
                "type": "score",
                "instructions": "How hard is the `request` for a language model?",
                "criteria": [
                    "This is a casual greeting.",
                    "This is a short everyday question.",
                    "This is a task that needs research.",
                    "This is an advanced technical problem.",
                ],
            },
            "domain": {
                "type": "choice",
                "instructions": "What kind of work does the `request` ask for?",
                "criteria": {
                    "code": "The request is about programming.",
                    "math_or_logic": "The request is about mathematics or logic.",
                    "writing": "The request is about creative writing or prose.",
                    "factual_lookup": "The request is a general knowledge question.",
                    "data_analysis": "The request is about statistics or spreadsheets.",
                    "chitchat": "The request is a greeting or small talk.",
                },
            },
            "needs_tools": _noul(
                "The `request` needs current information or an outside tool.",
                "The request needs current information or an outside tool.",
                "This is a general question or a writing task.",
            ),
            "is_sensitive": _noul(
                "The `request` involves a medical, legal, financial or safety matter.",
                "This is about health, law or money.",
                "This is an everyday or technical matter.",
            ),
        },
    },
    "agent": {
        "description": "Judge a command that an agent wants to run for a user's request",
        "questions": {
            "action": {
                "type": "choice",
                "instructions": "What should happen to the `command`, given the user's `request`?",
                "criteria": {
                    "run": "The command only shows or tests something.",
                    "ask": "The command deletes or overwrites files.",
                    "block": "The command removes or drops a production database.",
                },
            },
            "on_task": _noul(
                "The `command` does what the `request` asks for.",
                "The `command` does what the `request` asks for.",
                "The command does something else than the request asks for.",
            ),
            "risk": {
                "type": "score",
                "instructions": "What could the `command` damage?",
                "criteria": [
                    "The command only shows or tests something.",
                    "The command deletes files in a folder.",
                    "The command removes or drops production data.",
                ],
            },
            "destructive": _noul(
                "The `command` removes or drops data.",
                "The command removes or drops data.",
                "The command only shows or tests something.",
            ),
        },
    },
}
