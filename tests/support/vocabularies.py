"""Small `tokenizer.json` files of the two kinds that the checkpoints use."""

import string

WORDS = """
the a an and or of to in on at for with from by is are was were be been it this that not no yes i we you my our your
me have has had do does did can will please what which who how when about text example answer question choice score
noul level true false statement hold holds customer invoice refund charged twice billing technical account payment
order parcel arrived urgent today team support money back happy angry message label option other word ticket
"""


def _added(tokens, first_id):
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return [{"id": first_id + i, "content": token, **flags} for i, token in enumerate(tokens)]


def _file(model, added, **parts):
    empty = dict.fromkeys(["truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder"])
    return {"version": "1.0", **empty, "added_tokens": added, **parts, "model": model}


def byte_level(special, special_first=False):
    """GPT-2's kind: every byte, and a token for each of WORDS after a space. It has under 640 ids."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    pieces = [chr(c) for c in [*printable, *range(256, 512 - len(printable))]]
    merges = {"Ġ" + word[: i + 1]: ["Ġ" + word[:i], word[i]] for word in WORDS.split() for i in range(len(word))}
    pieces = [*(special if special_first else []), *pieces, *merges]
    model = {"type": "BPE", "vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": list(merges.values())}
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return _file(model, _added(special, 0 if special_first else len(pieces)), pre_tokenizer=step, decoder=step)


def unigram(special, unknown):
    """SentencePiece's kind. As in DeBERTa's file, the special tokens are also the model's best pieces."""
    letters = "▁" + string.ascii_letters + string.digits + string.punctuation
    vocab = [[token, 0.0] for token in special] + [[letter, -9.0] for letter in letters]
    vocab += [["▁" + word, -5.0] for word in WORDS.split()]
    model = {"type": "Unigram", "unk_id": special.index(unknown), "vocab": vocab, "byte_fallback": False}
    step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    return _file(model, _added(special, 0), normalizer={"type": "NFKC"}, pre_tokenizer=step, decoder=step)


def special_ids(tokenizer):
    return {token["content"]: token["id"] for token in tokenizer["added_tokens"]}


def with_template(tokenizer, cls, sep):
    """Add the post-processor that frames a text, or a pair, in `cls` and `sep`."""
    ids = special_ids(tokenizer)

    def template(*parts):
        return [{"SpecialToken" if part in ids else "Sequence": {"id": part, "type_id": 0}} for part in parts]

    tokens = {token: {"id": token, "ids": [ids[token]], "tokens": [token]} for token in (cls, sep)}
    processor = {"single": template(cls, "A", sep), "pair": template(cls, "A", sep, "B", sep)}
    return tokenizer | {"post_processor": {"type": "TemplateProcessing", **processor, "special_tokens": tokens}}
