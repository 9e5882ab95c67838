"""From samples to finished features."""
