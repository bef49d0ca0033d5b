"""Bindings for csrc/gaussian."""
