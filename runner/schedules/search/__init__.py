"""Build a schedule for a topology.

    deliveries -> trees with weights -> trees with whole chunks -> a timetable -> a schedule

`best.py` tries a number of such schedules, and takes the one that `cost.py` finds fastest.
"""
