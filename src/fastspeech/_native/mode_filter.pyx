"""Bindings for csrc/mode_filter."""
