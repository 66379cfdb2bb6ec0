"""What a user asks of a fit, and the plain model that meets it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hmmkit.chains.markov import Markov
from hmmkit.data.tables import Table
from hmmkit.emissions import starting
from hmmkit.engine.arrays import Floats
from hmmkit.model import constraints, given
from hmmkit.model.component import walk
from hmmkit.model.model import Model

MOST_LEARNED_STATES = 2048  # Without starting values; a pass takes their number squared.

Known = dict[str, Floats]


@dataclass(slots=True)
class Problem:
    """An unfitted model and an estimator's settings. Without `states`, their number is sought."""

    model: Model
    states: Sequence[Hashable] | None
    fixed: constraints.Choice
    shared: constraints.Choice
    max_iter: int
    tol: float
    n_jobs: int | None
    start: str = "auto"
    n_init: int | None = None
    startprob_init: ArrayLike | None = None
    transmat_init: ArrayLike | None = None

    def names(self, n_states: int) -> Sequence[Hashable]:
        """Give the states' names."""
        return range(n_states) if self.states is None else self.states

    def plain_chain(self, n_states: int) -> Markov:
        """Give the Markov chain on which the model is started."""
        names, tied = self.names(n_states), self.start == "stationary"
        return self.model.chain.plain_chain(names, tied, self.startprob_init, self.transmat_init)

    def plain_model(self, n_states: int, rows: Table, rng: np.random.Generator) -> Model:
        """Give the plain chain with the initialized emission, and no constraint on either."""
        chain, emission = self.plain_chain(n_states), self.model.emission.twin()
        starting.begin(emission, rows, n_states, rng)
        return Model(chain, emission)

    def refined(self, plain: Model, covariates: Floats | None) -> Model:
        """Give the model itself, with a chain that starts from the plain one."""
        return Model(self.model.chain.refined(plain.chain, covariates), plain.emission)

    def known(self, model: Model) -> Known:
        """Give the starting values of a started model's parameters, with NaN where unknown."""
        own = {id(part): starting.known_values(part) for part in walk(model.emission)}
        own[id(model.chain)] = chain = {}
        values = {"startprob": self.startprob_init, "transmat": self.transmat_init}
        values |= given.starting_values(model.chain)
        for parameter in model.chain.declared():
            present = getattr(model.chain, parameter.attribute)
            if sparse.issparse(each := values.get(parameter.name)):
                chain[parameter.name] = present
            elif each is not None:
                chain[parameter.name] = given.shaped(
                    parameter, np.array(each, float), present.shape
                )
        found = (
            (name, own[id(s.owner)].get(s.parameter.name)) for name, s in model.slots().items()
        )
        return {name: values for name, values in found if values is not None}

    def constrain(self, model: Model, *, given_only: bool, strict: bool = True) -> None:
        """Tie and hold parameters at their present values, or only at given ones.

        Unless `strict`, names that the model lacks are passed over, as a plain chain needs.
        """
        constraints.release(model.chain)
        constraints.release(model.emission)
        if self.fixed is None and self.shared is None:
            return
        slots, states = model.slots(), self.names(model.n_states)
        known = self.known(model) if given_only else None
        groups = {"emission": [name for name, s in slots.items() if s.owner is not model.chain]}
        for setting, apply in ("shared", constraints.tie), ("fixed", constraints.hold):
            choice = getattr(self, setting)
            for name, which in constraints.chosen(setting, choice, slots, groups, strict):
                values = np.array(np.nan) if known is None else known.get(name, np.array(np.nan))
                # Even start probabilities are as good as given.
                everything = (
                    known is None
                    or sparse.issparse(values)
                    or (name == "startprob" and name not in known)
                )
                apply(
                    name,
                    slots[name],
                    which,
                    states,
                    np.array(True) if everything else ~np.isnan(values),
                )
        if "startprob" in model.chain.held_ and model.chain.tied_:
            raise ValueError('startprob cannot be fixed with start="stationary".')
        model.chain.refresh()
