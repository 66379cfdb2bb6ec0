"""Fast, exact hidden Markov models for labelling sequences, as scikit-learn estimators.

Emissions are in `hmmkit.emissions`, chains in `hmmkit.chains`, and inference on plain arrays in
`hmmkit.engine`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hmmkit.classifier import HMMClassifier
    from hmmkit.forecast import Forecast
    from hmmkit.hmm import HMM
    from hmmkit.metrics import token_scorer
    from hmmkit.persistence import load, save
    from hmmkit.preprocessing import Lags, PerSequence
    from hmmkit.selection import select_n_states
    from hmmkit.sequences import split
    from hmmkit.stream import Stream
    from hmmkit.summary import Summary
    from hmmkit.tagger import HMMTagger

__version__ = "0.1.0"
__all__ = [
    "HMM",
    "Forecast",
    "HMMClassifier",
    "HMMTagger",
    "Lags",
    "PerSequence",
    "Stream",
    "Summary",
    "load",
    "save",
    "select_n_states",
    "split",
    "token_scorer",
]

# Names load on first use, so that the engine imports without scikit-learn or pandas.
_HOMES = {
    "HMM": "hmm",
    "Forecast": "forecast",
    "HMMClassifier": "classifier",
    "HMMTagger": "tagger",
    "Lags": "preprocessing",
    "PerSequence": "preprocessing",
    "Stream": "stream",
    "Summary": "summary",
    "load": "persistence",
    "save": "persistence",
    "select_n_states": "selection",
    "split": "sequences",
    "token_scorer": "metrics",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"hmmkit.{_HOMES[name]}"), name)
    if name in ("chains", "datasets", "emissions", "engine", "plots", "testing"):
        return import_module(f"hmmkit.{name}")
    raise AttributeError(f"module 'hmmkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
