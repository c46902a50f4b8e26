"""The page of `waldo label`."""
