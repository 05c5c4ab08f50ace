"""Tests of terms and of nested models."""
