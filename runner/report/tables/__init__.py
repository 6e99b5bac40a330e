"""Turn rows into tables, and write those as Markdown and LaTeX."""
