"""Stress tests of the server. `bench/stress` runs them."""
