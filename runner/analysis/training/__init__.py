"""What a traced training job spends in collectives, and what would save time."""
