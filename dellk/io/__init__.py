"""Files: archives, audio, lists, trials, models and atomic writes."""
