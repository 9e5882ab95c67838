"""A trained system as data, and in use."""
