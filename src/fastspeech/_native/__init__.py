"""Bindings to the C kernels, and the helper that spreads them over threads."""
