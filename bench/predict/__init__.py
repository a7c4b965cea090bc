"""Runtimes, tiles, heat maps and pictures."""
