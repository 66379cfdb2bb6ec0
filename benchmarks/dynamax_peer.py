"""A workload in dynamax: jitted, vmapped and in float64."""

import jax
import jax.numpy as jnp
import numpy as np
from dynamax import hidden_markov_model as dynamax

jax.config.update("jax_enable_x64", True)

# dynamax counts symbols through a steps × states × symbols array, so it may get fewer sequences.
MOST_VALUES = 6e8


def calls(workload):
    """Give Viterbi and an EM pass, each with the share of the rows that it covers.

    dynamax needs equal lengths, so the same rows are cut at the mean length.
    """
    rows, lengths, _ = workload.data
    length = int(lengths.mean())
    batch = rows[: len(rows) // length * length].reshape(-1, length, rows.shape[1])
    start, moves, values = workload.values
    n, size = workload.n_states, workload.size
    if workload.kind == "symbols":
        model, given = dynamax.CategoricalHMM(n, 1, size), {"emission_probs": values[0][:, None]}
    elif workload.kind == "diag":
        model = dynamax.DiagonalGaussianHMM(n, size)
        given = {"emission_means": values[0], "emission_scale_diags": np.sqrt(values[1])}
    else:
        model = dynamax.GaussianHMM(n, size)
        given = {"emission_means": values[0], "emission_covariances": values[1]}
    given |= {"initial_probs": start, "transition_matrix": moves}
    params, properties = model.initialize(**{name: jnp.array(v) for name, v in given.items()})
    state, data = model.initialize_m_step_state(params, properties), jnp.array(batch)

    @jax.jit
    def em_pass(params, data):
        stats, totals = jax.vmap(lambda each: model.e_step(params, each))(data)
        return model.m_step(params, properties, stats, state)[0], totals.sum()

    viterbi = jax.jit(jax.vmap(model.most_likely_states, (None, 0)))
    total = jax.vmap(model.marginal_log_prob, (None, 0))(params, data[:5]).sum()
    np.testing.assert_allclose(total, workload.ours().log_likelihood(batch[:5]), rtol=1e-6)
    cost = length * n * size if workload.kind == "symbols" else 1
    part = data[: int(MOST_VALUES // cost)]
    return {
        "EM pass": (lambda: jax.block_until_ready(em_pass(params, part)), part.size / rows.size),
        "predict": (lambda: jax.block_until_ready(viterbi(params, data)), data.size / rows.size),
    }
