"""Hidden Markov models for labelling sequences."""
