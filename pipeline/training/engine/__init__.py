"""Backpropagation: the forward and backward passes, the loss and the optimizer."""
