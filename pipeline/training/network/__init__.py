"""Training of the convolutional network."""
