"""Tests of pipeline.deployment and of the installer scripts."""
