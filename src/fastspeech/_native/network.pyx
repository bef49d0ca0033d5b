"""Bindings for csrc/network."""
