"""What commands run on: the loop over entries, shards, recordings, resuming and launchers."""
