"""The coprocessor's pages: live, kernel playground and recordings."""
