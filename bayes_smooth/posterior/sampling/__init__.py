"""Markov chains for the posteriors that have no closed form."""
