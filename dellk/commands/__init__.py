"""The command line: a package for each concept, with each command's options beside its file handling."""
