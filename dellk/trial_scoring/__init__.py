"""Score trials from tables or from a Python session, and check their cohorts."""
