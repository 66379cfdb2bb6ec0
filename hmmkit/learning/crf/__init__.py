"""A linear-chain conditional random field: its weights, its objective, and its trainers."""
