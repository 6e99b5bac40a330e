"""A whole schedule in one launch: each program interprets a routine over its stripe of the chunks.

A chunk is cut into tiles, and stripe i has every `stripes`-th tile from i on. A program takes one
tile through all the instructions before it begins the next, and waits only for the same stripe on
other ranks. So the steps of different tiles overlap. Where ranks wait for each other only as they
enter and leave, a program may instead claim the next tile that no stripe has taken.

A routine's table is a header and a row for each instruction, all int64:

    header  the number of rows; for each peer, the address of our flag in its memory; for each
            peer, our duties towards it
    row     length, divisor, marks and tick; the addresses to read, receive, write and send (0 if
            unused); for each peer, the tick to await and whether to signal

In a job, an address to read or write may instead name a part of the call's tensors (tensors.py).
"""

import triton
import triton.language as tl

from runner.gpu.kernels import signals, tensors, words

ROW_HEAD = tl.constexpr(4)
STATE = tl.constexpr(4)  # a program's cells, which fill 32 bytes
CALLS, ABANDONED, CLAIMED = map(tl.constexpr, range(3))
SIGNAL_ENTRY, AWAIT_ENTRY, SIGNAL_EXIT, AWAIT_EXIT = (tl.constexpr(1 << bit) for bit in range(4))
# A row's marks. It WAITS for flags or messages. It FOLLOWS if it may touch an earlier row's data.
# It PAIRS if it reduces nothing, and copies each read to the write at the same index.
# It INVITES the next kernel to start, once its own wait is over.
WAITS, SIGNALS, CONTINUES, FOLLOWS, PAIRS, INVITES = (tl.constexpr(1 << bit) for bit in range(6))
_VARYING = "routine_cells tiles steps span patience invites given result pitch nbytes stride"


@triton.jit
def _load_cells(cells, COUNT: tl.constexpr):
    loaded = ()
    for k in tl.static_range(COUNT):
        loaded = loaded + (tl.load(cells + k),)  # type: ignore[assignment]  # noqa: RUF005
    return loaded


@triton.jit
def _store(cell, values, of_call, unit, at, inside, GRAIN: tl.constexpr):
    if GRAIN:
        tensors.store(tensors.locate(cell, of_call), unit, at, values, GRAIN)
    else:
        tl.store(words.pointer(cell, tl.int32) + at, values, inside & (cell != 0))


@triton.jit
def _message(data, stamp):
    return stamp.to(tl.int64) << 32 | data.to(tl.uint32).to(tl.int64)


@triton.jit
def _receive(
    total,
    inboxes,
    at,
    inside,
    neutral,
    stamp,
    patience,
    DTYPE: tl.constexpr,
    OP: tl.constexpr,
    PTX: tl.constexpr,
    FATAL: tl.constexpr,
):
    """Combine `total` with the messages, once each of their words bears this call's `stamp`.

    Also return `patience`, or 0 if that many polls were not enough.
    """
    blank = _message(neutral, stamp)
    result, left, late = total, patience, True
    while late:
        result, missing = total, tl.zeros(at.shape, tl.int32)
        for k in tl.static_range(len(inboxes)):
            inbox = words.pointer(inboxes[k], tl.int64) + at
            message = signals.poll_some(inbox, inside & (inboxes[k] != 0), blank, PTX)
            missing |= (message >> 32).to(tl.int32) ^ stamp
            value = words.elements(message.to(tl.int32), DTYPE)
            result = words.combine(result, value.to(total.dtype), OP)
        late = tl.max(tl.max((missing != 0).to(tl.int32), 1), 0) > 0
        if not FATAL or late:
            left = signals.after_a_poll(left, FATAL)
        late &= left > 0
    return result, tl.where(left > 0, patience, 0)


@triton.jit(do_not_specialize=_VARYING.split())
def run(
    table,
    flags,
    state,
    routine_cells: tl.int64,
    tiles,
    steps,
    span: tl.int64,
    patience: tl.int64,
    invites,
    given: tl.int64,
    result: tl.int64,
    pitch: tl.int64,
    nbytes,
    stride,
    DTYPE: tl.constexpr,
    WIDE: tl.constexpr,
    OP: tl.constexpr,
    NEUTRAL: tl.constexpr,
    READS: tl.constexpr,
    RECEIVES: tl.constexpr,
    WRITES: tl.constexpr,
    SENDS: tl.constexpr,
    PEERS: tl.constexpr,
    FLAGS: tl.constexpr,
    CARRIES: tl.constexpr,
    PUSHES: tl.constexpr,
    CLAIMS: tl.constexpr,
    LL: tl.constexpr,
    UNITS: tl.constexpr,
    GRAIN: tl.constexpr,
    PTX: tl.constexpr,
    EARLY: tl.constexpr,
):
    """Run the routines in `table`. A call takes `span` ticks.

    A tile has `UNITS` units. A unit is 8 bytes in the LL protocol, and 16 bytes in Simple.

    `state` has some int64 for each program. CALLS counts its calls, so that a graph can be
    replayed. ABANDONED is set when a wait gives up, after which the program waits no more. With
    `CLAIMS`, the first stripe's CLAIMED counts the tiles that the routine's programs have taken.

    With `EARLY`, the kernel may start before the one in front of it in the stream has ended. It
    then reads its table, and waits for that end before it touches any data or signals any peer.
    With `invites` it lets the next kernel start as soon as that wait is over.

    `GRAIN` is 0 unless the kernel runs in a job. There, the arguments from `given` on describe the
    call's tensors, `patience` is in nanoseconds, and a wait that takes longer is fatal.
    """
    WIDTH: tl.constexpr = 2 if LL else 4
    INDEX: tl.constexpr = tl.int32 if LL or GRAIN else tl.int64  # those chunks are small
    FATAL: tl.constexpr = GRAIN > 0 and PTX
    of_call = (given, result, pitch, nbytes, stride)
    # Streaming data through the L1 cache would push the table out of it.
    CACHE: tl.constexpr = ".cg" if PTX and not LL else ""
    CELLS: tl.constexpr = ROW_HEAD + READS + RECEIVES + WRITES + SENDS
    stripe, stripes = tl.program_id(0), tl.num_programs(0)
    program, header = tl.program_id(1) * stripes + stripe, table + tl.program_id(1) * routine_cells
    peer, word = tl.arange(0, PEERS), tl.arange(0, WIDTH)[None, :]
    ours = flags + program * FLAGS + peer
    rows = tl.load(header).to(tl.int32)
    theirs = tl.load(header + 1 + peer).to(tl.pointer_type(tl.int64)) + stripe * FLAGS
    duties = tl.load(header + 1 + PEERS + peer)
    first_row = header + 1 + 2 * PEERS
    cells = _load_cells(first_row, CELLS)
    if LL:
        seen = signals.poll(ours, PTX)  # one poll is nearly always enough
    else:
        orders = tl.load(first_row + CELLS + peer)
    claims = state + (program - stripe) * STATE + CLAIMED
    state += program * STATE
    abandoned = tl.load(state + ABANDONED, volatile=True)
    # An atomic sees the count of the call before, even if that call is still running.
    call = tl.atomic_add(state + CALLS, 1, sem="relaxed")
    base, stamp = call * span, (call + 1).to(tl.int32)
    allowed = patience
    patience = signals.nanoseconds() + allowed if FATAL else tl.where(abandoned == 0, allowed, 0)
    if LL:
        wanted = tl.where(duties & AWAIT_ENTRY != 0, base - span, 0)
        if tl.max((seen < wanted).to(tl.int32)) > 0:
            patience = signals.wait(ours, wanted, patience, PTX, FATAL)
    if EARLY:
        signals.await_earlier_kernel()
        if FATAL:
            patience = signals.nanoseconds() + allowed
        if invites:
            signals.invite_next_kernel()
    if not LL:
        # This needs no fence, since whatever wrote the inputs has ended.
        signals.post(theirs, base + 1, duties & SIGNAL_ENTRY != 0)
        entered = tl.where(duties & AWAIT_ENTRY != 0, base + 1, 0)
        # A row's signal goes out while the next row is being loaded, which hides the load's time.
        owed, due = tl.zeros((PEERS,), tl.int64), tl.full((), WAITS, tl.int32)
        if GRAIN:  # a job's schedule mostly begins with a copy, which waits for no peer
            due = tl.where(tl.max(duties & AWAIT_ENTRY) != 0, due, 0)

    neutral = tl.where(word % 2 == 0, NEUTRAL[0], NEUTRAL[1]) + tl.zeros((UNITS, WIDTH), tl.int32)
    empty = words.elements(neutral, DTYPE).to(WIDE)
    total, ticks, tile = empty, base, stripe
    while tile < tiles:
        unit = tl.cast(tile, INDEX) * UNITS + tl.arange(0, UNITS)[:, None]
        at = unit * WIDTH + word
        for number in range(rows):
            length, divisor, marks, tick = cells[:ROW_HEAD]
            reads = cells[ROW_HEAD : ROW_HEAD + READS]
            writes = cells[CELLS - SENDS - WRITES : CELLS - SENDS]
            inside = unit < length.to(INDEX)
            if (marks & FOLLOWS) != 0:
                tl.debug_barrier()
            if not LL:  # noqa: SIM102
                if due & SIGNALS:
                    signals.signal(theirs, owed, state, PTX)
            if GRAIN:
                sources = tensors.locate_now(reads, of_call, PTX)
            if LL:
                inboxes = cells[ROW_HEAD + READS : ROW_HEAD + READS + RECEIVES]
                outboxes = cells[CELLS - SENDS :]
                in_message = at + (stamp & 1) * length.to(INDEX) * WIDTH
            else:
                if (marks | due) & WAITS:
                    wanted = tl.where(orders > 1, ticks + (orders >> 1), entered)
                    patience = signals.wait(ours, wanted, patience, PTX, FATAL)
                owed, due = (orders & 1) * (ticks + tick), marks.to(tl.int32) & SIGNALS
            total = tl.where(marks & CONTINUES != 0, total, empty) if CARRIES else empty
            loaded = ()  # combined only after the messages, so that both are in flight together
            for k in tl.static_range(READS):
                if GRAIN:
                    read = tensors.load(sources[k], unit, at, neutral, GRAIN, CACHE)
                else:
                    source = words.pointer(reads[k], tl.int32) + at
                    read = tl.load(source, inside & (reads[k] != 0), neutral, cache_modifier=CACHE)
                loaded = loaded + (read,)  # type: ignore[assignment]  # noqa: RUF005
            if LL:  # noqa: SIM102
                if marks & WAITS:
                    total, patience = _receive(
                        total,
                        inboxes,
                        in_message,
                        inside,
                        neutral,
                        stamp,
                        patience,
                        DTYPE,
                        OP,
                        PTX,
                        FATAL,
                    )
            if GRAIN and EARLY:  # noqa: SIM102
                if marks & INVITES:
                    signals.invite_next_kernel()
            if GRAIN > 0 and not LL and (marks & PAIRS) != 0:
                for k in tl.static_range(min(READS, WRITES)):
                    _store(writes[k], loaded[k], of_call, unit, at, inside, GRAIN)
            else:
                for k in tl.static_range(READS):
                    total = words.combine(total, words.elements(loaded[k], DTYPE).to(WIDE), OP)
                if OP == "avg":  # noqa: SIM102
                    if divisor > 1:
                        total = words.divide(total, divisor)
                reduced = words.of_elements(total.to(DTYPE))
                if LL:
                    message = _message(reduced, stamp)
                    for k in tl.static_range(SENDS):
                        outbox = words.pointer(outboxes[k], tl.int64) + in_message
                        signals.post(outbox, message, inside & (outboxes[k] != 0))
                for k in tl.static_range(WRITES):
                    _store(writes[k], reduced, of_call, unit, at, inside, GRAIN)
            # The next row is loaded before any wait, which hides its trip to memory.
            following = tl.where(number + 1 < rows, number + 1, 0)
            row = first_row + following * (CELLS + (0 if LL else PEERS))
            cells = _load_cells(row, CELLS)
            if not LL:
                orders = tl.load(row + CELLS + peer)
        ticks += steps
        if CLAIMS:  # a call makes a claim for each tile, so the count needs no reset
            claim = tl.atomic_add(claims, 1, sem="relaxed")
            tile = stripes + (claim - call * tiles).to(tl.int32)
        else:
            tile += stripes

    leaving = duties & SIGNAL_EXIT != 0
    if not LL and (due != 0) | PUSHES:
        signals.signal(theirs, tl.where(leaving, base + span, owed), state, PTX)
    else:  # peers only need to know that our reads are over
        tl.debug_barrier()
        signals.post(theirs, base + span, leaving)
    if not LL:
        wanted = tl.where(duties & AWAIT_EXIT != 0, base + span, 0)
        if not GRAIN or tl.max(duties & AWAIT_EXIT) != 0:
            patience = signals.wait(ours, wanted, patience, PTX, FATAL)
    tl.store(state + ABANDONED, 1, patience == 0)
