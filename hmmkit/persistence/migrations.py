"""Converting the library's objects from format 1, which held their private attributes."""

from inspect import signature

import numpy as np
from scipy import sparse, stats

from hmmkit.analysis.stream import Stream
from hmmkit.chains import Covariates, Markov, SecondOrder, SemiMarkov
from hmmkit.chains.semi_markov import remaining_stays
from hmmkit.emissions import Categorical, Classifier, Columns, Multinomial, Regression, Words
from hmmkit.emissions.elliptical import Elliptical
from hmmkit.estimators.base import ModelEstimator
from hmmkit.model.component import Component, set_n_states
from hmmkit.persistence.format import Attributes

# For each class, the old names with the new ones; None for what is no longer needed.
_RENAMED: dict[type, dict[str, str | None]] = {
    Component: {"_held": "held_", "_keeps_values": "keeps_values_", "_unmeasured": None},
    Markov: {"_prior": "prior_", "_moves": "allowed_"},
    Covariates: {
        "_centre": "centre_",
        "_scale": "scale_",
        "_allowed": "allowed_",
        "_free": "free_",
    },
    SecondOrder: {"_transmat": "transmat_"},
    SemiMarkov: {"_least": "least_"},
    Elliptical: {"_floor": "floor_", "_origins": "origins_", "_changes": "changes_"},
    Regression: {"_floor": "floor_", "_origins": "origins_", "_n_outputs": None},
    Categorical: {"_alphabet": "alphabet_", "_prior": "prior_"},
    Words: {"_kinds": "kinds_", "_cased": "cased_"},
    Multinomial: {"_usual_total": "usual_total_"},
    Classifier: {"_calibration": "calibration_", "_log_shares": "log_shares_"},
    Columns: {"_spans": None},
    ModelEstimator: {"_states": "state_names_", "_online": "running_statistics_"},
    Stream: {
        "_chain": "chain_",
        "_emission": "emission_",
        "_names": "feature_names_in_",
        "_n_features": "n_features_in_",
        "_recent": "recent_",
        "_filtered": None,
    },
}


def from_format_1(target: object, attributes: Attributes) -> Attributes:
    """Give the attributes for a blank object. The objects among them are converted already."""
    renamed = {
        o: n
        for kind, names in _RENAMED.items()
        if isinstance(target, kind)
        for o, n in names.items()
    }
    new = {key: value for name, value in attributes.items() if (key := renamed.get(name, name))}
    if isinstance(target, Component | ModelEstimator):
        # Settings that came later take their defaults, also in a subclass that does not list them.
        ours = (kind for kind in type(target).__mro__ if kind.__module__.startswith("hmmkit."))
        for name, argument in signature(next(ours).__init__).parameters.items():  # type: ignore[misc]
            if argument.default is not argument.empty:
                new.setdefault(name, argument.default)
    if isinstance(target, Component) and "held_" in new:
        new["held_"] = {
            name[:-1]: _held(new[name], held[0]) for name, held in (new["held_"] or {}).items()
        }
    if isinstance(target, SemiMarkov) and "durations_" in new:
        new |= _true_durations(target, new)
    if isinstance(target, Stream):
        new["earlier_rows_"] = []
    if isinstance(target, Stream | ModelEstimator) and "chain_" in new:
        set_n_states(new["emission_"], len(new["chain_"].startprob_))
        if isinstance(new["chain_"], Covariates) and (memory := new.get("running_statistics_")):
            _flatten_quadratic(new["chain_"], memory["stats"]["chain"])
    return new


def _held(values: np.ndarray, states: np.ndarray) -> np.ndarray:
    rows = np.broadcast_to(states, values.shape[:1]).reshape((-1,) + (1,) * (values.ndim - 1))
    return (
        sparse.csr_array(values * rows)
        if sparse.issparse(values)
        else np.where(rows, values, np.nan)
    )


def _true_durations(chain: SemiMarkov, attributes: Attributes) -> Attributes:
    """Keep the hazards, whose last was the negative binomial's own, and give their mean stays."""
    chain.__dict__.update(attributes)
    hazards, shapes = chain.hazards(), chain.duration_shapes_
    law = stats.nbinom(shapes, shapes / (shapes + chain.durations_ - chain.least_), chain.least_)
    survival = law.sf(len(hazards) - 1)
    last = law.pmf(len(hazards)) / np.maximum(survival, 1e-300)
    hazards[-1] = np.where(survival > 1e-250, last.clip(1e-100, 1 - 1e-12), hazards[-1])
    durations = np.where(chain.switches_.any(axis=1), remaining_stays(hazards)[0], chain.durations_)
    return {"durations_": durations, "saved_hazards_": np.vstack((durations, shapes, hazards))}


def _flatten_quadratic(chain: Covariates, stats: Attributes) -> None:
    n, size = len(chain.logits_), chain.logits_[0].size
    stats["curvature"] = stats["curvature"].reshape(n, size, size)
    stats["pull"] = stats["pull"].reshape(n, size)
    chain.note_flows(stats["moves"])
