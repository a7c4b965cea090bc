"""Sampling and pruning; then finals, the last fit, the threshold and the test."""
