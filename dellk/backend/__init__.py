"""From vectors to scores: transforms and scorers."""
