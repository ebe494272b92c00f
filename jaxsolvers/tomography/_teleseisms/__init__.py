"""Waves from distant events: where a reference Earth brings them, and the rock under the stations."""
