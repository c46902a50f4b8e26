"""Data sets, training and evaluation. `waldo run` never imports this package."""
