"""Audio and labels in, labels and times out."""
