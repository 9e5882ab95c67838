"""Closed-set classification: each test gets the class whose model scores it highest."""

import numpy as np


def classification_figures(truth: np.ndarray, chosen: np.ndarray, class_count: int) -> dict[str, float]:
    """Accuracy (%) and Cavg x100, NIST LRE's mean detection cost at a prior of 0.5, of those decisions."""
    confusion = np.zeros((class_count, class_count))
    np.add.at(confusion, (truth, chosen), 1)
    tested = confusion.sum(axis=1) > 0
    rates = confusion[tested][:, tested] / confusion[tested].sum(axis=1, keepdims=True)
    hits = rates.trace()
    miss = 1 - hits / len(rates)
    false_alarm = (rates.sum() - hits) / max(rates.size - len(rates), 1)
    return {"accuracy": float(100 * (truth == chosen).mean()), "cavg_x100": float(50 * (miss + false_alarm))}
