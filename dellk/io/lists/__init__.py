"""Text that people type: data directories, trials, scores and corpora's lists."""
