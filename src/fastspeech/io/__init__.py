"""Files in and out: audio, annotations, manifests, lexicons and models."""
