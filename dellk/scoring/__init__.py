"""What is done with scores: cohort normalisation, calibration and error rates."""
