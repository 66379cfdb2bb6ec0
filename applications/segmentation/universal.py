"""The universal part-of-speech tags, and what jieba's tags mean in their terms."""

import re

# SCONJ is missing because the treebank has none, which also leaves the 16 that Viterbi takes.
UPOS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN"),
    *("NUM", "PART", "PRON", "PROPN", "PUNCT", "SYM", "VERB", "X"),
)

_FROM_JIEBA = {
    "PROPN": "nr[a-z]{0,2}|nsf?|nt[a-z]{0,2}|nz|nw|PER|LOC|ORG",
    "NOUN": "n[gl]?|[av]n|[fjs]|tg?|q[gtv]?|TIME",
    "ADV": "d[fg]?|[av]d",
    "ADJ": "a[gl]?|b|zg?",
    "VERB": "v[fgilqx]?|i",
    "NUM": "m[gq]?",
    "PRON": "r[grz]?",
    "ADP": "p",
    "CCONJ": "cc?",
    "PART": "u[dgjlvz]?|[hky]|xc",
    "INTJ": "[eo]",
    "PUNCT": "w",
    "X": "x|eng|[gl]",
}
_JIEBA_TAG = re.compile("|".join(f"(?P<{tag}>{spelt})" for tag, spelt in _FROM_JIEBA.items()))


def universal(tag: str) -> str:
    """Translate one of jieba's tags. Any other stays as it is."""
    match = _JIEBA_TAG.fullmatch(tag)
    return str(match.lastgroup) if match else tag
