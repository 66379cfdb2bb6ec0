"""Fast, exact hidden Markov models for labelling sequences, as scikit-learn estimators.

Emissions are in `hmmkit.emissions`, chains in `hmmkit.chains`, and inference on plain arrays in
`hmmkit.engine`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hmmkit.analysis.forecast import Forecast
    from hmmkit.analysis.stream import Stream
    from hmmkit.analysis.summary import Summary
    from hmmkit.data.sequences import split
    from hmmkit.estimators.bayesian import BayesianHMM
    from hmmkit.estimators.classifier import HMMClassifier
    from hmmkit.estimators.crf import CRFTagger
    from hmmkit.estimators.hmm import HMM
    from hmmkit.estimators.metrics import token_scorer
    from hmmkit.estimators.preprocessing import Lags, PerSequence
    from hmmkit.estimators.selection import cross_val_proba, select_n_states
    from hmmkit.estimators.spans import span_f1, span_report, spans
    from hmmkit.estimators.tagger import HMMTagger
    from hmmkit.features.tokens import TokenFeatures
    from hmmkit.model.parameter import Parameter
    from hmmkit.persistence.files import load, save

__version__ = "0.2.0"
__all__ = [
    "HMM",
    "BayesianHMM",
    "CRFTagger",
    "Forecast",
    "HMMClassifier",
    "HMMTagger",
    "Lags",
    "Parameter",
    "PerSequence",
    "Stream",
    "Summary",
    "TokenFeatures",
    "cross_val_proba",
    "load",
    "save",
    "select_n_states",
    "span_f1",
    "span_report",
    "spans",
    "split",
    "token_scorer",
]

# Names load on first use, so that the engine imports without scikit-learn or pandas.
_HOMES = {
    "HMM": "estimators.hmm",
    "BayesianHMM": "estimators.bayesian",
    "CRFTagger": "estimators.crf",
    "FeatureIndex": "features.index",
    "Field": "learning.crf.field",
    "NamedDesign": "features.design",
    "TableDesign": "features.design",
    "TokenFeatures": "features.tokens",
    "Forecast": "analysis.forecast",
    "HMMClassifier": "estimators.classifier",
    "HMMTagger": "estimators.tagger",
    "Lags": "estimators.preprocessing",
    "PerSequence": "estimators.preprocessing",
    "Stream": "analysis.stream",
    "Summary": "analysis.summary",
    "TokenScorer": "estimators.metrics",
    "Parameter": "model.parameter",
    "cross_val_proba": "estimators.selection",
    "load": "persistence.files",
    "save": "persistence.files",
    "select_n_states": "estimators.selection",
    "span_f1": "estimators.spans",
    "span_report": "estimators.spans",
    "spans": "estimators.spans",
    "split": "data.sequences",
    "token_scorer": "estimators.metrics",
}


def __getattr__(name: str) -> Any:
    name = "TokenScorer" if name == "_TokenScorer" else name  # As format 1 spells it.
    if name in _HOMES:
        return getattr(import_module(f"hmmkit.{_HOMES[name]}"), name)
    if name in ("chains", "datasets", "emissions", "engine", "plots", "testing"):
        return import_module(f"hmmkit.{name}")
    raise AttributeError(f"module 'hmmkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
