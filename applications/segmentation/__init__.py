"""Chinese word segmentation.

>>> Segmenter.pretrained().cut("他2000年进入科学院")
['他', '2000年', '进入', '科学院']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .corpus import Corpus, read_corpus
    from .estimator import Segmenter
    from .metrics import Scores, word_scores
    from .scorers import ContextHMM, Perceptron, PlainHMM, Scorer
    from .weights import Vocabulary, Weights

__all__ = [
    "ContextHMM",
    "Corpus",
    "Perceptron",
    "PlainHMM",
    "Scorer",
    "Scores",
    "Segmenter",
    "Vocabulary",
    "Weights",
    "read_corpus",
    "word_scores",
]


def __getattr__(name: str) -> Any:
    # Names load on first use, so that the command line starts without scikit-learn.
    if name in __all__:
        for home in ("metrics", "weights", "corpus", "scorers", "estimator"):
            if found := getattr(import_module(f".{home}", __name__), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
