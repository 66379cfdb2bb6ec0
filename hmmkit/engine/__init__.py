"""Exact inference on arrays, for any source of scores.

The functions share their leading arguments:

startprob : array of shape (n_states,) or (n_sequences, n_states)
    The probability of each first state.
transitions : array, sparse matrix or Transitions
    One matrix of shape (n_states, n_states), or one for the move into each step, of shape
    (n_steps, n_states, n_states). `Transitions` also takes logarithms.
loglik : array or Lazy of shape (n_steps, n_states)
    The log-likelihood of each observation in each state, with the sequences end to end.
offsets : array of shape (n_sequences + 1,), optional
    Where each sequence begins, and then `n_steps`. By default there is one sequence.
n_jobs : int, optional
    Threads. By default, as many as joblib and threadpoolctl allow.

A sequence that no path can produce has a log-likelihood of -inf. Asking for its states raises
`ImpossibleSequenceError`.
"""

from hmmkit.engine.arrays import Lazy, Runs
from hmmkit.engine.compiled import compiled_viterbi
from hmmkit.engine.inference import (
    Counts,
    backward,
    expected_counts,
    filtered,
    forward,
    last_filtered,
    log_likelihood,
    pair_posteriors,
    posteriors,
    predicted,
    step_log_likelihood,
    viterbi,
)
from hmmkit.engine.jit import kernel
from hmmkit.engine.long_run import stationary
from hmmkit.engine.paths import (
    n_best,
    path_log_probability,
    posterior_path,
    sample_posterior,
    sample_states,
)
from hmmkit.engine.transitions import Transitions
from hmmkit.engine.trellis import ImpossibleSequenceError

__all__ = [
    "Counts",
    "ImpossibleSequenceError",
    "Lazy",
    "Runs",
    "Transitions",
    "backward",
    "compiled_viterbi",
    "expected_counts",
    "filtered",
    "forward",
    "kernel",
    "last_filtered",
    "log_likelihood",
    "n_best",
    "pair_posteriors",
    "path_log_probability",
    "posterior_path",
    "posteriors",
    "predicted",
    "sample_posterior",
    "sample_states",
    "stationary",
    "step_log_likelihood",
    "viterbi",
]
