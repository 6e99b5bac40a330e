"""Turn rows into lines, bars and maps."""
