"""The parts of a page that show a diagnosis."""
