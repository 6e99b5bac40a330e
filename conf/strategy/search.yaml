# the fastest schedule that a search finds for topology=, at each size
name: search
