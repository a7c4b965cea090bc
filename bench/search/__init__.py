"""Sampling, pruning, finals and the workers that run them."""
