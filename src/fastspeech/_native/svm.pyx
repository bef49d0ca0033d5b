"""Bindings for csrc/svm."""
