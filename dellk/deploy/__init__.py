"""A trained system in use: enrolment, verification, identification and their calibration."""
