"""A workload in dynamax: jitted, vmapped and in float64."""

import jax
import jax.numpy as jnp
import numpy as np
from dynamax import hidden_markov_model as dynamax

from benchmarks.workloads import STANDARD

jax.config.update("jax_enable_x64", True)

WORKLOADS = STANDARD


def symbols(start, moves, probs):
    """Use dynamax's recursions on a table. Its CategoricalHMM needs steps × states × symbols."""

    def em_pass(params, data):
        start, moves, probs = params
        found = jax.vmap(dynamax.hmm_smoother, (None, None, 0))(
            start, moves, jnp.log(probs.T)[data[..., 0]]
        )
        counts = jnp.zeros(probs.T.shape).at[data[..., 0]].add(found.smoothed_probs).T
        sums = found.initial_probs.sum(0), found.trans_probs.sum(0), counts
        return [each / each.sum(-1, keepdims=True) for each in sums], found.marginal_loglik.sum()

    def viterbi(params, sequence):
        return dynamax.hmm_posterior_mode(*params[:2], jnp.log(params[2].T)[sequence[:, 0]])

    return (start, moves, probs), em_pass, viterbi


def normals(start, moves, means, covariances):
    given = {"initial_probs": start, "transition_matrix": moves, "emission_means": means}
    if covariances.ndim == 2:
        model = dynamax.DiagonalGaussianHMM(*means.shape)
        params, properties = model.initialize(**given, emission_scale_diags=jnp.sqrt(covariances))
    else:
        model = dynamax.GaussianHMM(*means.shape)
        params, properties = model.initialize(**given, emission_covariances=covariances)
    state = model.initialize_m_step_state(params, properties)

    def em_pass(params, data):
        stats, totals = jax.vmap(lambda each: model.e_step(params, each))(data)
        return model.m_step(params, properties, stats, state)[0], totals.sum()

    return params, em_pass, model.most_likely_states


def calls(workload):
    """Give an EM pass and Viterbi. dynamax needs equal lengths, so rows are cut at the mean one."""
    rows, lengths, _ = workload.data
    length = int(lengths.mean())
    batch = rows[: len(rows) // length * length].reshape(-1, length, rows.shape[1])
    start, moves, values = workload.values
    build = symbols if workload.kind == "symbols" else normals
    params, em_pass, viterbi = build(*map(jnp.array, (start, moves, *values)))
    em_pass, viterbi, data = (
        jax.jit(em_pass),
        jax.jit(jax.vmap(viterbi, (None, 0))),
        jnp.array(batch),
    )
    np.testing.assert_allclose(
        em_pass(params, data)[1], workload.ours().log_likelihood(batch), 1e-6
    )
    return {
        "EM pass": lambda: jax.block_until_ready(em_pass(params, data)),
        "predict": lambda: jax.block_until_ready(viterbi(params, data)),
    }
