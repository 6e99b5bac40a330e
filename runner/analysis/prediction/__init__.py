"""Predict a collective's time on more nodes than were measured."""
