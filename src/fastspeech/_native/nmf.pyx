"""Bindings for csrc/nmf."""
