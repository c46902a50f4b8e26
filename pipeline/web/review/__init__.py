"""The page of `waldo review`."""
