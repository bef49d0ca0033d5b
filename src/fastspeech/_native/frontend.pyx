"""Bindings for csrc/frontend."""
