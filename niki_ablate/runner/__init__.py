"""Plans trials, carries them out, and keeps every attempt."""
