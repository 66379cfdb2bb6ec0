"""Cutting plain text into tokens."""

from collections.abc import Container

import regex

_TOKEN = regex.compile(
    r"""
    (?:https?://|www\.)\S*[\w/]          # A web address
    | [\w.+-]{1,64}@\w+(?:[.-]\w+)+      # An e-mail address
    | \d+(?:[.,:/]\d+)+                  # A number, a time or a date
    | (?:\p{L}\.){2,}                    # Initials
    | [\p{Han}\p{Hiragana}]              # These scripts have no spaces to go by.
    | [\w--\p{Han}--\p{Hiragana}]+(?:['’-]\w+)*
    | \.{2,} | -{2,} | \X
    """,
    regex.VERBOSE | regex.VERSION1,
)
_MOST_PIECES = 6  # In a known token, such as the four of "f.eks."
_JOINT = regex.compile(r"['’]")


def tokenize(text: str, known: Container[str] = ()) -> list[str]:
    """Cut text at spaces and around punctuation.

    Parameters
    ----------
    text : str
    known : collection of str, optional
        The tokens of a training corpus, whose habits are then followed: "Mr." stays whole if it is
        among them, and "don't" becomes "do" and "n't" if those are and it is not.

    Returns
    -------
    list of str
    """
    tokens: list[str] = []
    chunks = [_TOKEN.findall(chunk) for chunk in text.split()]
    stop = [chunks[-1].pop()] if chunks and chunks[-1][-1] == "." else []  # It ends the sentence.
    for pieces in chunks:
        at = 0
        while at < len(pieces):
            ends = range(min(at + _MOST_PIECES, len(pieces)), at + 1, -1)
            end = next((end for end in ends if "".join(pieces[at:end]) in known), at + 1)
            tokens += _parts("".join(pieces[at:end]), known)
            at = end
    return tokens + stop


def _parts(token: str, known: Container[str]) -> list[str]:
    """Split off a clitic, such as 's or l', that the corpus has as a token."""
    if token in known or not (joint := _JOINT.search(token)):
        return [token]
    at = joint.start()
    for cut, clitic in ((at - 1, token[at - 1 :]), (at, token[at:]), (at + 1, token[: at + 1])):
        if cut > 0 and clitic.lower().replace("’", "'") in known:
            return [token[:cut], token[cut:]]
    return [token]
