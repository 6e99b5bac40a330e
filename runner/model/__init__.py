"""The types that all layers share: axes, jobs, points, rank maps, cases, errors and units."""
