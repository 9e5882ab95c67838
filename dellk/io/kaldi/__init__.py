"""Kaldi's tables and model files, and HTK's features."""
