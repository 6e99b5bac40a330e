"""Write a page that stands alone."""
