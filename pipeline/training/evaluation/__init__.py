"""Detection metrics, error sheets and the training report."""
