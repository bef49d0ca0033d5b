"""Recognising words in clips, in long recordings and live."""
