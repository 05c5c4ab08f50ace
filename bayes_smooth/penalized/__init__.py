"""Penalized fits at one λ, and the choice of that λ."""
