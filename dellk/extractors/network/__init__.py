"""Pretrained networks, through ONNX Runtime."""

from dellk.extractors.network.stage import Network

__all__ = ["Network"]
