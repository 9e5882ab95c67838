"""Speaker verification with discrete expected likelihood kernels."""

__version__ = "0.1.0"
