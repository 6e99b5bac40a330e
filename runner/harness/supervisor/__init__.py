"""Start workers, watch them, and turn whatever happens into rows."""
