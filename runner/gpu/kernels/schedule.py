"""A whole schedule in one launch: each program interprets a routine over its stripe of the chunks.

A chunk is cut into tiles, and stripe i has every `stripes`-th tile from i on. A program takes one
tile through all the instructions before it begins the next, and waits only for the same stripe on
other ranks. So the steps of different tiles overlap.

A routine's table is a header and a row for each instruction, all int64:

    header  the number of rows; for each peer, the address of our flag in its memory; for each
            peer, our duties towards it
    row     length, divisor, marks and tick; the addresses to read, receive, write and send (0 if
            unused); for each peer, the tick to await and whether to signal
"""

import triton
import triton.language as tl

from runner.gpu.kernels import signals, words

ROW_HEAD = tl.constexpr(4)
SIGNAL_ENTRY, AWAIT_ENTRY, SIGNAL_EXIT, AWAIT_EXIT = (tl.constexpr(1 << bit) for bit in range(4))
WAITS, SIGNALS, CONTINUES = (tl.constexpr(1 << bit) for bit in range(3))  # a row's marks


@triton.jit
def _load_cells(cells, COUNT: tl.constexpr):
    loaded = ()
    for k in tl.static_range(COUNT):
        loaded = loaded + (tl.load(cells + k),)  # type: ignore[assignment]  # noqa: RUF005
    return loaded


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
):
    """Combine `total` with the messages, once each of their words bears this call's `stamp`.

    Also return `patience`, or 0 if that many polls were not enough.
    """
    result, left, late = total, patience, True
    while late:
        result, missing = total, tl.zeros(at.shape, tl.int32)
        for k in tl.static_range(len(inboxes)):
            used = inside & (inboxes[k] != 0)
            message = signals.poll(words.pointer(inboxes[k], tl.int64) + at, used, PTX)
            missing |= tl.where(used, (message >> 32).to(tl.int32) ^ stamp, 0)
            value = words.elements(tl.where(used, message.to(tl.int32), neutral), DTYPE)
            result = words.combine(result, value.to(total.dtype), OP)
        left -= 1
        late = (tl.max(tl.max((missing != 0).to(tl.int32), 1), 0) > 0) & (left > 0)
    return result, tl.where(left > 0, patience, 0)


@triton.jit(do_not_specialize=["routine_cells", "tiles", "steps", "span", "patience"])
def run(
    table,
    flags,
    state,
    routine_cells: tl.int64,
    tiles,
    steps,
    span: tl.int64,
    patience: tl.int64,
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
    LL: tl.constexpr,
    UNITS: tl.constexpr,
    PTX: tl.constexpr,
):
    """Run the routines in `table`. A call takes `span` ticks.

    A tile has `UNITS` units. A unit is 8 bytes in the LL protocol, and 16 bytes in Simple.

    `state` has two int64 for each program. The first counts the program's finished calls, so that a
    graph can be replayed. The second is set when a wait gives up, after which the program waits no
    more.
    """
    WIDTH: tl.constexpr = 2 if LL else 4
    ADDRESSES: tl.constexpr = READS + RECEIVES + WRITES + SENDS
    stripe, stripes = tl.program_id(0), tl.num_programs(0)
    program, header = tl.program_id(1) * stripes + stripe, table + tl.program_id(1) * routine_cells
    peer, word = tl.arange(0, PEERS), tl.arange(0, WIDTH)[None, :]
    ours = flags + program * FLAGS + peer
    if LL:
        # One poll is nearly always enough, and it shares its trip to memory with the loads below.
        seen = signals.poll(ours, None, PTX)
    state += 2 * program
    call, rows = tl.load(state), tl.load(header).to(tl.int32)
    patience = tl.where(tl.load(state + 1) == 0, patience, 0)
    theirs = tl.load(header + 1 + peer).to(tl.pointer_type(tl.int64)) + stripe * FLAGS
    duties = tl.load(header + 1 + PEERS + peer)
    base, stamp = call * span, (call + 1).to(tl.int32)
    if LL:
        wanted = tl.where(duties & AWAIT_ENTRY != 0, base - span, 0)
        if tl.max((seen < wanted).to(tl.int32)) > 0:
            patience = signals.wait(ours, wanted, patience, PTX)
    else:
        # This needs no fence, since whatever wrote the inputs ended before this kernel began.
        signals.post(theirs, base + 1, duties & SIGNAL_ENTRY != 0)
        entered = tl.where(duties & AWAIT_ENTRY != 0, base + 1, 0)
        # A row's signal goes out while the next row is being loaded, which hides the load's time.
        owed, due = tl.zeros((PEERS,), tl.int64), tl.full((), WAITS, tl.int32)

    neutral = tl.where(word % 2 == 0, NEUTRAL[0], NEUTRAL[1]) + tl.zeros((UNITS, WIDTH), tl.int32)
    empty = words.elements(neutral, DTYPE).to(WIDE)
    total, ticks = empty, base
    for tile in range(stripe, tiles, stripes):
        unit = tl.cast(tile, tl.int64) * UNITS + tl.arange(0, UNITS)[:, None]
        at = unit * WIDTH + word
        for number in range(rows):
            # The whole row is loaded before any wait, which hides its trip to memory.
            row = header + 1 + 2 * PEERS + number * (ROW_HEAD + ADDRESSES + (0 if LL else PEERS))
            length, divisor, marks, tick = _load_cells(row, ROW_HEAD)
            reads = _load_cells(row + ROW_HEAD, READS)
            writes = _load_cells(row + ROW_HEAD + READS + RECEIVES, WRITES)
            inside = unit < length
            if LL:
                inboxes = _load_cells(row + ROW_HEAD + READS, RECEIVES)
                outboxes = _load_cells(row + ROW_HEAD + READS + RECEIVES + WRITES, SENDS)
                in_message = at + call % 2 * length * WIDTH
            else:
                orders = tl.load(row + ROW_HEAD + ADDRESSES + peer)
                if due & SIGNALS:
                    signals.signal(theirs, owed, state, PTX)
                if (marks | due) & WAITS:
                    wanted = tl.where(orders > 1, ticks + (orders >> 1), entered)
                    patience = signals.wait(ours, wanted, patience, PTX)
                owed, due = (orders & 1) * (ticks + tick), marks.to(tl.int32) & SIGNALS
            total = tl.where(marks & CONTINUES != 0, total, empty) if CARRIES else empty
            for k in tl.static_range(READS):
                source = words.pointer(reads[k], tl.int32) + at
                read = tl.load(source, inside & (reads[k] != 0), neutral)
                total = words.combine(total, words.elements(read, DTYPE).to(WIDE), OP)
            if LL:
                total, patience = _receive(
                    total, inboxes, in_message, inside, neutral, stamp, patience, DTYPE, OP, PTX
                )
            if OP == "avg":  # noqa: SIM102
                if divisor > 1:
                    total = words.divide(total, divisor)
            result = words.of_elements(total.to(DTYPE))
            if LL:
                message = stamp.to(tl.int64) << 32 | result.to(tl.uint32).to(tl.int64)
                for k in tl.static_range(SENDS):
                    outbox = words.pointer(outboxes[k], tl.int64) + in_message
                    signals.post(outbox, message, inside & (outboxes[k] != 0))
            for k in tl.static_range(WRITES):
                destination = words.pointer(writes[k], tl.int32) + at
                tl.store(destination, result, inside & (writes[k] != 0))
            tl.debug_barrier()  # a later instruction may read what this one wrote
        ticks += steps

    leaving = duties & SIGNAL_EXIT != 0
    if LL:
        signals.post(theirs, base + span, leaving)
    else:
        if (due != 0) | PUSHES:
            signals.signal(theirs, tl.where(leaving, base + span, owed), state, PTX)
        else:  # peers only need to know that our reads are over
            signals.post(theirs, base + span, leaving)
        wanted = tl.where(duties & AWAIT_EXIT != 0, base + span, 0)
        patience = signals.wait(ours, wanted, patience, PTX)
    tl.store(state, call + 1)
    tl.store(state + 1, (patience == 0).to(tl.int64))
