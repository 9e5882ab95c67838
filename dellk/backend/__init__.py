"""From counts to models: supervectors, NAP and the SVM."""
