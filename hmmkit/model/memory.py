"""Runs of states, for an emission whose density depends on the last few.

A run is numbered by its states as digits, of which the latest is the lowest. So the number modulo
`n_states` is the present state, and modulo ``n_states ** 2`` the last two.
"""

from functools import cache

import numpy as np

from hmmkit.engine.arrays import Ints

MOST_RUNS = 4096  # The engine gets a state for each.


@cache
def runs(n_states: int, memory: int) -> Ints:
    """List the runs, in the shape (n_runs, 1 + memory), with the latest state first."""
    if n_states ** (1 + memory) > MOST_RUNS:
        raise ValueError(
            f"An emission that depends on the last {memory} of {n_states} states has more than "
            f"{MOST_RUNS:,} runs of them to tell apart, the limit."
        )
    return (
        np.arange(n_states ** (1 + memory))[:, None] // n_states ** np.arange(1 + memory) % n_states
    )


def run_numbers(labels: Ints, n_states: int, memory: int) -> Ints:
    """Give the run that ends at each step. An earlier state that is -1 counts as the next."""
    numbers, earlier = labels.copy(), labels
    for lag in range(1, 1 + memory):
        shifted = np.pad(labels, (lag, 0), constant_values=-1)[: len(labels)]
        earlier = np.where(shifted < 0, earlier, shifted)
        numbers += earlier * n_states**lag
    return numbers
