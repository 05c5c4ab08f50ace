"""Draws the tables that other layers compute."""
