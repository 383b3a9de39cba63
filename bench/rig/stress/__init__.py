"""Stress tests of the server. `bench/run stress` runs them."""
