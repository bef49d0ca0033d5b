"""Forced alignment: from recordings and transcripts to words and phones in time."""
