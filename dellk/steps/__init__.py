"""One module for each group of commands: files in, files out."""
