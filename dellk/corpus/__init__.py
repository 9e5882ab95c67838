"""Making experiments: corpus layouts, the split into parts, and synthetic voices."""
