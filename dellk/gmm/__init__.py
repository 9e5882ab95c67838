"""Gaussian mixtures: the model, its posteriors and its training."""
