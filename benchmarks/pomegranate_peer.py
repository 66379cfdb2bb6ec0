"""The workloads with many states in pomegranate, on one thread and in float64."""

import numpy as np
import torch
from pomegranate.distributions import Categorical, Normal
from pomegranate.hmm import DenseHMM

from benchmarks.workloads import Workload

# It holds steps × states² values at once, so these are shorter than the others.
WORKLOADS = {
    "32 states": Workload("diag", 13, 32, 50, (200, 200)),
    "128 states": Workload("symbols", 1000, 128, 20, (100, 100)),
    "512 states": Workload("symbols", 1000, 512, 10, (20, 20)),
}

torch.set_num_threads(1)
torch.set_default_dtype(torch.float64)


def calls(workload):
    """Give an EM pass and decoding. Batches need equal lengths, so rows are cut at the mean one."""
    rows, lengths, _ = workload.data
    length = int(lengths.mean())
    batch = rows[: len(rows) // length * length].reshape(-1, length, rows.shape[1])
    start, moves, values = workload.values
    if workload.kind == "symbols":
        states = [Categorical(probs[None]) for probs in values[0]]
    else:
        states = [
            Normal(*each, covariance_type=workload.kind) for each in zip(*values, strict=True)
        ]
    model, data = (
        DenseHMM(states, moves, start, np.ones(len(start)), check_data=False),
        torch.tensor(batch),
    )
    np.testing.assert_allclose(
        model.log_probability(data).sum(), workload.ours().log_likelihood(batch), 1e-5
    )
    # Its M-step is left out, in its favour: it would learn where sequences end.
    return {"EM pass": lambda: model.summarize(data), "predict": lambda: model.viterbi(data)}
