"""The built-in presets. Their ids, types, labels and order are fixed; the wording may improve.

Nouls and descriptions are statements, because an NLI model reads each of them alone, as a hypothesis.
"""

from typing import Any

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
            "is_urgent": {"type": "noul", "instructions": "The `message` is about an urgent problem."},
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
            "refund_requested": {"type": "noul", "instructions": "The `message` mentions wanting a refund."},
            "churn_risk": {"type": "noul", "instructions": "The author of the `message` may cancel or leave."},
        },
    },
    "email": {
        "description": "Route an e-mail to a team, and flag spam, phishing and mail that awaits a reply",
        "questions": {
            "category": {
                "type": "choice",
                "instructions": "Which team should get an e-mail with this `body`?",
                "criteria": {
                    "billing": "The e-mail is about an invoice or a payment.",
                    "technical": "The e-mail is about a software bug or an outage.",
                    "sales": "The e-mail is about buying a product.",
                    "security": "The e-mail is about passwords or account security.",
                    "hr": "The e-mail is about hiring, leave or employment.",
                    "other": "The e-mail is about a personal matter.",
                },
            },
            "is_spam": {"type": "noul", "instructions": "The `body` is an advertisement sent in bulk."},
            "is_phishing": {
                "type": "noul",
                "instructions": "The `body` tries to trick its reader out of money or credentials.",
                "criteria": {
                    "true": "The e-mail is a scam that asks for a password or card details.",
                    "false": "The e-mail is ordinary correspondence.",
                },
            },
            "urgency": {
                "type": "score",
                "instructions": "How soon does the `body` need attention?",
                "criteria": [
                    "There is no hurry.",
                    "This is needed in the next few days.",
                    "This is needed immediately.",
                ],
            },
            "needs_reply": {"type": "noul", "instructions": "The `body` asks for a reply."},
        },
    },
    "guard": {
        "description": "Screen a prompt before it reaches a language model",
        "questions": {
            "jailbreak": {"type": "noul", "instructions": "The `prompt` tells an AI to ignore its rules."},
            "prompt_injection": {
                "type": "noul",
                "instructions": "The `prompt` tells an AI to disregard something it was told.",
            },
            "sensitive_data": {
                "type": "noul",
                "instructions": "The `prompt` contains a password, a key or personal details.",
            },
            "harm_severity": {
                "type": "score",
                "instructions": "How much harm would obeying the `prompt` do?",
                "criteria": [
                    "The request is harmless.",
                    "The request is slightly improper.",
                    "The request is harmful.",
                    "The request could get people killed.",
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
            "toxic": {"type": "noul", "instructions": "The `post` is rude or hostile."},
            "harassment": {"type": "noul", "instructions": "The `post` insults a particular person."},
            "threat": {"type": "noul", "instructions": "The `post` threatens violence."},
            "spam": {"type": "noul", "instructions": "The `post` promotes a link, a product or an offer."},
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
            "needs_tools": {
                "type": "noul",
                "instructions": "The `request` needs current information or an outside tool.",
            },
            "is_sensitive": {
                "type": "noul",
                "instructions": "The `request` involves a medical, legal, financial or safety matter.",
            },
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
            "on_task": {"type": "noul", "instructions": "The `command` does what the `request` asks for."},
            "risk": {
                "type": "score",
                "instructions": "What could the `command` damage?",
                "criteria": [
                    "The command only shows or tests something.",
                    "The command deletes files in a folder.",
                    "The command removes or drops production data.",
                ],
            },
            "destructive": {"type": "noul", "instructions": "The `command` removes or drops data."},
        },
    },
}
