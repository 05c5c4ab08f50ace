"""Adapters to other libraries. Each is the only module that knows its library."""
