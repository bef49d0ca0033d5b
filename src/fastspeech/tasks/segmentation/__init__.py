"""Phone boundaries without a transcript."""
