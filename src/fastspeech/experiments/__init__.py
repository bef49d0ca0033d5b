"""The papers' protocols and the synthetic corpus."""
