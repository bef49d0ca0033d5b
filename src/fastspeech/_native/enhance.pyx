"""Bindings for csrc/enhance."""
