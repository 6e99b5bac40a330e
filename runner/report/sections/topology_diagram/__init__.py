"""A topology as a figure, with its links' rates or with their load under a schedule."""
