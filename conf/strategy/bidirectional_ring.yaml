# two rings in opposite directions, each with half the data
name: bidirectional_ring
