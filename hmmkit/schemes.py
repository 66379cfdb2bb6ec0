"""Labels that mark spans, as BIO does, and the sequences of them that are legal.

References
----------
Tjong Kim Sang and Veenstra (1999). Representing text chunks. EACL.
Ratinov and Roth (2009). Design challenges and misconceptions in named entity recognition. CoNLL.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from hmmkit import engine
from hmmkit.engine.arrays import Array, Floats, Ints, Mask

# BILOU, BMES and BMEWO spell BIOES with other letters.
_ROLES = dict(zip("BIMELSUW", "BIIEESSS", strict=True))
_LABEL = re.compile(rf"([{''.join(_ROLES)}])(?:[-_](.+))?", re.DOTALL)
# Bare letters may as well mean "buy" and "sell", so nearly all their moves must fit the scheme.
_MOST_FAULTS, _MOST_BARE_FAULTS = 0.3, 0.02


def parse(labels: Iterable[Hashable]) -> tuple[Array, Array]:
    """Give each label's role, which is B, I, E, S or else O, and its type of span."""
    texts = (label.upper() if len(label) == 1 else label for label in map(str, labels))
    found = [_LABEL.fullmatch(text) for text in texts]
    roles = [_ROLES[match[1]] if match else "O" for match in found]
    return np.array(roles, str), np.array([(match and match[2]) or "" for match in found], object)


class Grammar(NamedTuple):
    """The labels that may come first, follow one another, and come last."""

    first: Mask  # (n_labels,)
    moves: Mask  # (n_labels, n_labels)
    last: Mask  # (n_labels,)

    @classmethod
    def free(cls, n_labels: int) -> Self:
        """Allow everything."""
        return cls(np.ones(n_labels, bool), np.ones((n_labels,) * 2, bool), np.ones(n_labels, bool))

    def is_free(self) -> bool:
        """Tell whether everything is allowed."""
        return all(mask.all() for mask in self)

    def close(self, scores: Floats, offsets: Ints) -> None:
        """Rule out, in place, the labels that cannot end a sequence; `offsets` may reach beyond."""
        if not self.last.all():
            ends = offsets[slice(*offsets.searchsorted((0, len(scores)), "right"))]
            scores[(ends - 1)[:, None], np.flatnonzero(~self.last)] = -np.inf

    def faults(self, path: Ints, offsets: Ints) -> Mask:
        """Mark the steps at which a path, which is -1 where unknown, breaks a rule."""
        bounds = np.unique(offsets)
        begins, ends, before = bounds[:-1], bounds[1:] - 1, np.roll(path, 1)
        legal = self.moves[before, path] | (before < 0)
        legal[begins] = self.first[path[begins]]
        legal[ends] &= self.last[path[ends]]
        return ~legal & (path >= 0)


def _grammars(roles: Array, kinds: Array) -> list[Grammar]:
    """List the schemes that a set of labels could follow, the most usual first."""
    b, i, e, s, o = (roles == role for role in "BIESO")
    same, everywhere = (kinds[:, None] == kinds) & ~o[:, None] & ~o, np.ones(len(roles), bool)
    opened = same[:, b].any(axis=1)  # A type that has no B can only begin with its I.
    if (e & opened).any():
        if not (s | o).any():  # Then no sequence of one step would be legal.
            return []
        waits, follows = (b | i) & same[:, e].any(axis=1), (i | e) & opened
        within = (b | i)[:, None] & follows & same
        return [Grammar(~follows, within | ~waits[:, None] & ~follows, ~waits)]
    if not (i & opened).any():
        return []
    within = (b | i)[:, None] & same
    return [  # BIO, and IOB1, in which B only parts two spans of one type
        Grammar(~follows, within | ~follows, everywhere)
        for follows in (i & opened, b & same[:, i].any(axis=1))
    ]


def count_pairs(path: Ints, offsets: Ints, n_labels: int) -> Ints:
    """Count how often each label follows each, with the edge of a sequence as one more label."""
    steps, n = np.insert(path, np.unique(offsets), n_labels), n_labels + 1
    known = (steps[:-1] >= 0) & (steps[1:] >= 0)
    return np.bincount((steps[:-1] * n + steps[1:])[known], minlength=n * n).reshape(n, n)


def find_grammar(labels: Sequence[Hashable], pairs: Ints) -> Grammar:
    """Give the rules of the scheme that labels follow, if any, by their `count_pairs`."""
    roles, kinds = parse(labels)
    grammars, counts = _grammars(roles, kinds), (pairs[-1, :-1], pairs[:-1, :-1], pairs[:-1, -1])
    faults = [
        sum(seen[~legal].sum() for seen, legal in zip(counts, grammar, strict=True))
        for grammar in grammars
    ]
    share = _MOST_FAULTS if any(kinds) else _MOST_BARE_FAULTS
    if not grammars or min(faults) > share * pairs[:, :-1].sum(axis=0)[roles != "O"].sum():
        return Grammar.free(len(labels))
    return grammars[int(np.argmin(faults))]


def respelled(labels: Sequence[Hashable], path: Ints, offsets: Ints, grammar: Grammar) -> Ints:
    """Give the nearest legal path: an I that opens a span becomes its B, as conlleval reads it."""
    if not (faults := grammar.faults(path, offsets)).any():
        return path
    roles, kinds = parse(labels)
    outside = roles == "O"
    alike = (kinds[:, None] == kinds) & (outside[:, None] == outside)
    # Changing a prefix keeps the spans, and so costs far less than changing a type.
    likeness = np.vstack((10.0 * alike + np.eye(len(roles)), np.zeros(len(roles))))
    start, moves, path = grammar.first.astype(float), grammar.moves.astype(float), path.copy()
    for sequence in np.unique(offsets.searchsorted(np.flatnonzero(faults), "right") - 1):
        steps = path[offsets[sequence] : offsets[sequence + 1]]
        scores = likeness[steps]
        scores[-1, ~grammar.last] = -np.inf
        steps[steps >= 0] = engine.viterbi(start, moves, scores)[1][steps >= 0]
    return path
