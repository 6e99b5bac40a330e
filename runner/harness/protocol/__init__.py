"""What the supervisor and its workers send each other, and how."""
