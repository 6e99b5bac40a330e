"""The families of operations. Rows of one family share their tables and figures."""

COLLECTIVES = "collectives"
COPIES = "copies"  # between two ends, `src` and `dst`
FILES = "files"  # loads of a file, and reads of the disk
LATENCY = "latency"  # only the time matters, and no rate is shown
MEMCPY = "memcpy"
OFFLOAD = "offload"
TOUR = "tour"
OPERATIONS = "operations"  # anything else that has sizes, such as a user's own operation

ALL = (COLLECTIVES, COPIES, FILES, LATENCY, MEMCPY, OFFLOAD, TOUR, OPERATIONS)
FOR_USERS = (COLLECTIVES, LATENCY, OPERATIONS)  # the others need columns that only we fill
