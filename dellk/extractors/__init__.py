"""From frames or symbols to one vector an utterance."""
