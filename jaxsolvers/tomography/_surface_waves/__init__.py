"""What surface waves need beside the common parts: columns of rock to maps of speed, and maps to rays."""
