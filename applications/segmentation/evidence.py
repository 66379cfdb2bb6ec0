"""What a model's lexicon says about each step of a text, from which the features are made."""

import numpy as np

from .arrays import Ints, Records
from .layout import SHORT, UNKNOWN_PAIR, UNKNOWN_SYMBOL
from .lexicon import CERTAIN, KIND_SHIFT, LEVEL, LONGEST, SEEN_SHIFT
from .loops import inner, prefetch
from .trie import ROOT, child, home

LISTED, SEEN = 0, 4  # Where the bits of each source of words begin
_NEVER = -(2**48)  # The total of an impossible cut

Step = np.void
STEP = np.dtype(
    [
        ("symbol", "i4"),
        ("single", "i4"),  # The first row of the symbol's block
        ("pair", "i4"),  # The same for the pair that it begins
        ("words", "u2", SHORT),  # The facts of the words of 1 to 4 units that begin here
        # For each source, a bit for each length from 2 to "5 or more" of the words that...
        ("starting", "u1"),  # begin here,
        ("ending", "u1"),  # end here,
        ("crossing", "u1"),  # and go on from the step before.
        ("kind", "u1"),  # The symbol's class
        ("place", "u2"),  # In the cut by frequencies alone
        ("facts", "u2"),  # Of its word in that cut
    ],
    align=True,
)


@inner
def gather(symbols: Ints, classes: Ints, trie: Records, steps: Records, room: Ints) -> None:
    """Describe each step, from a trie with the rows of symbols and pairs and the facts of words.

    `room` has three numbers for each step to work in.
    """
    n = len(symbols)
    begins, nodes, lasts = room[:n], room[n : 2 * n], room[2 * n :]
    for t in range(n):
        step, symbol = steps[t], symbols[t]
        begins[t], nodes[t] = t, child(trie, ROOT, symbol)
        found = trie[np.uintp(nodes[t])]
        step.symbol, step.kind = symbol, classes[np.uintp(symbol)]
        step.single, step.words[0] = found.value or UNKNOWN_SYMBOL, found.facts
        step.pair = step.starting = step.ending = step.crossing = 0
        step.words[1] = step.words[2] = step.words[3] = 0

    n_alive = n - 1
    for depth in range(1, LONGEST):
        # Taking one length at a time lets the processor fetch many nodes from memory at once.
        for k in range(np.uintp(n_alive)):
            prefetch(trie, home(trie, nodes[k], symbols[np.uintp(begins[k] + depth)]))
        n_before, n_alive = n_alive, 0
        bit = 1 << (depth - 1 if depth < SHORT else SHORT - 1)
        for k in range(np.uintp(n_before)):
            t = begins[k]
            node = child(trie, nodes[k], symbols[np.uintp(t + depth)])
            found, step = trie[np.uintp(node)], steps[np.uintp(t)]
            if depth == 1:
                step.pair = found.value + UNKNOWN_PAIR * (found.value == 0)
            if depth < SHORT:
                step.words[np.uintp(depth)] = found.facts
            listed, seen = found.facts >> KIND_SHIFT > 0, found.facts >> SEEN_SHIFT & 3 > 0
            bits = bit * (listed << LISTED | seen << SEEN)
            step.starting |= bits
            steps[np.uintp(t + depth)].ending |= bits
            for inside in range(depth):
                steps[np.uintp(t + inside + 1)].crossing |= bits
            if t + depth + 1 < n:
                begins[np.uintp(n_alive)], nodes[np.uintp(n_alive)] = t, node
                n_alive += found.children >> (symbols[np.uintp(t + depth + 1)] & 15) & 1
    _cut_by_frequencies(steps, lasts)


@inner
def _cut_by_frequencies(steps: Records, lasts: Ints) -> None:
    """Find the likeliest words under a unigram model, of which ties go to a shorter last word."""
    # The best totals up to each of the next three steps. Two low bits tell the last word's length.
    a = b = c = _NEVER
    total = 0
    for t in range(len(steps)):
        words = steps[t].words
        best = max(a, total + ((words[0] & LEVEL) << 2) + 3)
        a = max(b, total + _worth(words[1]) + 2)
        b = max(c, total + _worth(words[2]) + 1)
        c = total + _worth(words[3])
        lasts[t], total = 3 - (best & 3), (best & ~3) - (CERTAIN << 2)
    k = position = 0
    for t in range(len(steps) - 1, -1, -1):
        # Arithmetic stands for a branch, which would be mispredicted at every other word.
        k += (lasts[np.uintp(t)] - k) * (position == 0)
        position += (k + 1) * (position == 0) - 1
        step = steps[np.uintp(t)]
        step.place = (k * (k + 1) >> 1) + position
        step.facts = steps[np.uintp(t - position)].words[np.uintp(k)]


@inner
def _worth(facts: int) -> int:
    return ((facts & LEVEL) << 2) + _NEVER * (facts == 0)
