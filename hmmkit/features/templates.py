"""Features of tokens that are worked out for each distinct word, and combined by templates."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmkit.data.sequences import Sequences
from hmmkit.engine.arrays import Array, Ints
from hmmkit.engine.jit import kernel
from hmmkit.features.index import Named
from hmmkit.features.strings import Hashes, Strings

Step = dict[str, str | float]


class Template(NamedTuple):
    """A feature whose name joins attributes of the tokens at some distances from a step."""

    name: str
    parts: tuple[tuple[int, int], ...]  # Each attribute's number, and its distance


class Plan(NamedTuple):
    """Templates as kernels read them: each is a row of pieces, padded with empty ones."""

    literals: list[str]  # For each part of each template, the text that comes before it
    parts: Ints  # (n_templates, most parts, 2): the attribute and the distance
    sizes: Ints  # (n_templates,): the number of parts
    names: list[str]

    @classmethod
    def of(cls, templates: Sequence[Template]) -> "Plan":
        """Lay out templates."""
        sizes = np.array([len(template.parts) for template in templates], np.intp)
        parts, literals = np.zeros((len(templates), sizes.max(), 2), np.intp), []
        for row, (name, own) in zip(parts, templates, strict=True):
            row[: len(own)] = own
            literals += [f"{name}:", *" " * (len(own) - 1), *[""] * (len(row) - len(own))]
        return cls(literals, parts, sizes, [template.name for template in templates])


class TokenTable(Sequence[Step | list[Step]]):
    """The result of `TokenFeatures`: it reads as lists of dicts, which `CRFTagger` never builds.

    Parameters
    ----------
    tokens : Sequences
    words : ndarray of shape (n_steps,)
        The number of each token's word.
    strings : Strings
        For each word, and then for the edge of a sentence, one string for each attribute; an empty
        one gives no feature. After those come the plan's literals.
    weights : ndarray of shape (n_words + 1, n_attributes)
        The values of the features.
    plan : Plan
    """

    def __init__(
        self, tokens: Sequences, words: Ints, strings: Strings, weights: Array, plan: Plan
    ) -> None:
        self.tokens, self.words, self.strings = tokens, words, strings
        self.weights, self.plan, self.templates = weights, plan, slice(0, None)

    def __len__(self) -> int:
        return len(self.tokens.offsets) - 1 if self.tokens.many else len(self.words)

    def __repr__(self) -> str:
        return f"<TokenTable of {len(self.words):,} tokens>"

    def __getitem__(self, at: int | slice) -> Step | list[Step] | list[list[Step]]:  # type: ignore[override]
        chosen = range(len(self))[at]
        if isinstance(chosen, range):
            return [self[i] for i in chosen]  # type: ignore[return-value]
        if not self.tokens.many:
            return next(self._dicts(slice(chosen, chosen + 1)))
        return list(self._dicts(slice(*self.tokens.offsets[chosen : chosen + 2])))

    def _dicts(self, steps: slice) -> Iterator[Step]:
        _, values, bounds, spell = self.features(steps)
        names, amounts = spell(np.arange(len(values))).tolist(), values.tolist()
        for begin, end in pairwise(bounds.tolist()):
            step: Step = {}
            for key, name, amount in zip(
                self.plan.names, names[begin:end], amounts[begin:end], strict=True
            ):
                if amount:
                    step.update({key: name[len(key) + 1 :]} if amount == 1 else {name: amount})
            yield step

    @cached_property
    def _hashes(self) -> Hashes:
        return self.strings.hashes()

    def split(self) -> tuple["TokenTable", "TokenTable"]:
        """Part the features of each distinct word alone from the steps' other features."""
        alone, others = copy(self), copy(self)
        alone._hashes = others._hashes = self._hashes
        n_alone = int((~self.plan.parts[..., 1].any(axis=1)).cumprod().sum())
        alone.templates, others.templates = slice(0, n_alone), slice(n_alone, None)
        alone.words = np.arange(len(self.weights) - 1)
        alone.tokens = Sequences(alone.words)
        return alone, others

    def features(self, steps: slice) -> Named:
        """Give the features of some steps."""
        parts, sizes = self.plan.parts[self.templates], self.plan.sizes[self.templates]
        first = self.weights.size + self.templates.start * parts.shape[1]  # Of their literals
        (n_templates, n_parts, _), (n_words, n_attributes) = parts.shape, self.weights.shape
        reach, n_steps = int(np.abs(parts[..., 1]).max(initial=0)), steps.stop - steps.start
        around = np.empty((n_steps, 2 * reach + 1), np.intp)
        _neighbours(self.words, self.tokens.offsets, steps.start, n_words - 1, around)
        hashes = np.empty(n_steps * n_templates, np.uint64)
        values = np.empty(len(hashes), self.weights.dtype)
        _combine(around, parts, sizes, first, self._hashes, self.weights, hashes, values)

        def names(entries: Ints) -> Strings:
            step, template = np.divmod(entries[:, None], n_templates)
            attribute, distance = parts[template[:, 0]].transpose(2, 0, 1)
            literals = first + template * n_parts + np.arange(n_parts)
            own = around[step, reach + distance] * n_attributes + attribute
            own = np.where(np.arange(n_parts) < sizes[template], own, literals)
            return self.strings.take(np.stack((literals, own), -1).ravel()).joined(2 * n_parts)

        return Named(hashes, values, np.arange(n_steps + 1) * n_templates, names)


@kernel
def _neighbours(words: Ints, offsets: Ints, first: int, edge: int, around: Ints) -> None:
    """Write the words around each step, with `edge` beyond its sentence."""
    low, high, reach = 0, len(offsets) - 1, around.shape[1] // 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if offsets[middle] <= first else (low, middle)
    for t in range(first, first + len(around)):
        while offsets[low + 1] <= t:
            low += 1
        for at in range(t - reach, t + reach + 1):
            inside = offsets[low] <= at < offsets[low + 1]
            around[t - first, at - t + reach] = words[at] if inside else edge


@kernel
def _combine(
    around: Ints,
    parts: Ints,
    sizes: Ints,
    first: int,
    known: Hashes,
    weights: Array,
    hashes: Hashes,
    values: Array,
) -> None:
    """Hash each template's name at each step, from the hashes of its pieces."""
    (n_templates, n_parts, _), n_attributes = parts.shape, weights.shape[1]
    reach, flat = around.shape[1] // 2, weights.ravel()
    for k in range(n_templates):
        for part in range(sizes[k]):
            attribute, column = parts[k, part, 0], np.uintp(reach + parts[k, part, 1])
            literal, shift = known[first + k * n_parts + part]
            for t in range(len(around)):
                at = np.uintp(t * n_templates + k)
                own = np.uintp(around[t, column] * n_attributes + attribute)
                before = hashes[at] * shift + literal if part else literal
                hashes[at] = before * known[own, 1] + known[own, 0]
                values[at] = values[at] * flat[own] if part else flat[own]
