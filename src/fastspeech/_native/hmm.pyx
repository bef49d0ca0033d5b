"""Bindings for csrc/hmm."""
