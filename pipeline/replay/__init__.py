"""Offline processing of recordings, videos and images: comparison, playback and export."""
