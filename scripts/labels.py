"""The teacher's labels, which are made once and kept in a folder."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sources import INFORMAL, NAME_TAGS, Tagged, read_tagged, text_of

from hmmkit.saved import atomic_file
from hmmkit_apps.segmentation.tags import B, E, M, S
from hmmkit_apps.segmentation.universal import UPOS

if TYPE_CHECKING:
    from teacher import Example, Teacher

_CERTAIN = 255


class Labelled(NamedTuple):
    """A text, and what the teacher says of each character."""

    text: str
    fine: list[bool]  # Whether a word ends with it, by GSDSimp's convention
    informal: list[bool]  # The same by that of the informal treebanks
    fine_pos: list[str]
    pos: list[str]  # By the informal treebanks' convention
    names: list[str]


def _example(sentence: Tagged, names: Tagged | None = None) -> "Example":
    words = [word for word, _ in sentence]
    tags = [tag for word, tag in sentence for _ in word]
    tasks = {
        "words": [t for w in words for t in ([B, *[M] * (len(w) - 2), E] if w[1:] else [S])],
        "pos": list(map(UPOS.index, tags)),
    }
    if names:
        tags = [tag.replace("B-", "I-") if k else tag for w, tag in names for k in range(len(w))]
        tasks["names"] = list(map(NAME_TAGS.index, tags))
    return text_of(sentence), tasks


@cache
def _teacher(corpora: Path) -> "Teacher":
    from teacher import Teacher  # Labels that are at hand need no torch.

    layers = (read_tagged(corpora / f"gsdsimp_{layer}_train.tsv") for layer in ("pos", "names"))
    main = [
        _example(sentence, names)
        for sentence, names in zip(*layers, strict=True)
        if len(text_of(sentence)) == len(text_of(names))  # They come from different releases.
    ]
    informal = {
        name: list(map(_example, read_tagged(corpora / f"{name}_pos.tsv"))) for name in INFORMAL
    }
    return Teacher(main, informal)


def labelled(
    texts: list[str], path: Path, corpora: Path, branches: Sequence[str]
) -> Iterator[Labelled]:
    """Label texts by the main branch and some informal ones, unless `path` has their labels."""
    joined = "\n".join(texts)
    if not (path.exists() and np.load(path)["texts"] == joined):
        found = _teacher(corpora).label(texts)
        with atomic_file(path) as file:
            np.savez_compressed(file, texts=joined, **found)

    with np.load(path) as stored:

        def shares(task: str, voters: Sequence[str]) -> np.ndarray:
            return (
                np.mean([stored[f"{voter}_{task}"] for voter in voters], 0, np.float32) / _CERTAIN
            )

        def ends(voters: Sequence[str]) -> list[bool]:
            tags = shares("words", voters)  # The characters on both sides of a gap have a say.
            return (tags[:, [E, S]].sum(1) + np.roll(tags[:, [B, S]].sum(1), -1) > 1).tolist()

        pos = [[UPOS[k] for k in shares("pos", by).argmax(1)] for by in (["main"], branches)]
        names = [NAME_TAGS[k] for k in stored["main_names"][:, : len(NAME_TAGS)].argmax(1)]
        columns = ends(["main"]), ends(branches), *pos, names
    bounds = pairwise(np.cumsum([0, *map(len, texts)]).tolist())
    for text, (begin, end) in zip(texts, bounds, strict=True):
        yield Labelled(text, *(column[begin:end] for column in columns))
