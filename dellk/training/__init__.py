"""The best system: chosen by cross-validation on the training speakers, and then trained on all of them."""
