"""Readers and writers of files. Each format has a module; none of them solves anything."""
