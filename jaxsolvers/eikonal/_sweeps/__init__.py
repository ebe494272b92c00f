"""Lax-Friedrichs fast sweeping."""
