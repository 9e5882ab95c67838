"""dellk's own files: records, trained stages and systems, written whole or not at all."""
