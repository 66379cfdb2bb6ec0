"""Sampling a posterior: Gibbs steps where they exist, and Hamiltonian ones elsewhere."""
