"""Find, read, decode, cache, audit and split labelled images."""
