"""What the ranks do in the tests of the backend, on the CPU and on GPUs alike."""

import hashlib
import os
import time
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from runner import backend
from runner.backend.choices import COLLECTIVES

HEAVY = "torch._dynamo", "torch.distributed.fsdp", "examples.tensor_parallel"
FUSED = dict.fromkeys(COLLECTIVES, "fused")
# Three all-reduces in which every rank makes the whole sum, each rank in another order.
UNRULY = """
from runner.schedule import Schedule, given, pull, result, scratch

def all_reduce(n, way):
    def others(r):
        return [given((r + k) % n) for k in range(n)]

    if way == "at once":
        return Schedule([[pull(result(r), *others(r)) for r in range(n)]])
    first = [pull(result(r), *others(r)[:2]) for r in range(n)]
    if way == "in turn":
        rest = [[pull(result(r), result(r), others(r)[k]) for r in range(n)] for k in range(2, n)]
        return Schedule([first, *rest])
    first = [pull(result(r), given(2), given(1)) for r in range(n)]
    rest = [pull(result(r), result(r), given(0), *map(given, range(3, n))) for r in range(n)]
    return Schedule([first, rest])
"""


def digest(tensor):
    return hashlib.sha256(tensor.cpu().view(torch.uint8).numpy()).hexdigest()


def awkward_sums(job, strategies, dtypes, lengths, rewriting=True):
    """Sum floats of many magnitudes, and return each result's digest and whether it is close."""
    if not rewriting:
        from runner.schedules import same_bits

        same_bits.rewritten = lambda schedule: schedule
        same_bits.repeats_a_sum = lambda schedule: False
    found = []
    for number, strategy in enumerate(strategies):
        job.join({"all_reduce": strategy}, store=f"store{number}")
        for dtype in dtypes:
            for length in lengths:
                torch.manual_seed(0)
                rows = torch.randn(job.ranks, length) * 10 ** torch.randn(job.ranks, length)
                rows[:, :4] = torch.tensor([-0.0, torch.inf, 1, 1])
                rows[0, 2:4] = torch.tensor([torch.nan, -torch.inf])
                rows = rows.to(dtype)
                tensor = rows[job.rank].to(job.device, copy=True)
                dist.all_reduce(tensor)
                got, exact = tensor.cpu().double(), rows.double().sum(0)
                allowed = rows.double().abs().sum(0) * job.ranks * torch.finfo(dtype).eps
                is_close = bool(((got - exact).abs() <= allowed)[4:].all())
                found.append((digest(tensor), is_close, str(got[:4].tolist())))
        assert "library" not in {strategy for _, strategy in backend.calls()}
        dist.destroy_process_group()
    return found


def losses_both_ways(job, strategies):
    """Return each kind of training's losses on the library and on the backend, and the calls."""
    from examples import tensor_parallel

    warnings.simplefilter("ignore")
    found = {}
    for way in (None, strategies):
        job.join(way, store=str(way is None), binds=True)
        for train in (_ddp, _fsdp, tensor_parallel.train):
            before = backend.calls() if way else {}
            found.setdefault(train.__name__, []).append(train(job.device))
            if way:
                calls = backend.calls()
                found[train.__name__].append({k for k in calls if calls[k] > before.get(k, 0)})
        dist.destroy_process_group()
    return found


def _model(device):
    torch.manual_seed(0)
    layers = nn.Linear(33, 67), nn.Tanh(), nn.Linear(67, 129), nn.Tanh(), nn.Linear(129, 5)
    return nn.Sequential(*layers).to(device)


def _ddp(device):
    return _losses(nn.parallel.DistributedDataParallel(_model(device), bucket_cap_mb=0.01), device)


def _fsdp(device):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model = _model(device)
    mesh = init_device_mesh(device, (dist.get_world_size(),))
    for module in (*model[::2], model):
        fully_shard(module, mesh=mesh)
    return _losses(model, device)


def _losses(model, device):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    torch.manual_seed(1 + dist.get_rank())
    inputs = torch.randn(16, 33).to(device)
    losses = []
    for _ in range(8):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), inputs[:, :5])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def without_the_last_rank(job, how, length, timeout):
    """The last rank leaves out a call. Return what the others raise, and after how long."""
    job.join({"all_reduce": "fused"})
    tensor = torch.ones(length, device=job.device)
    dist.all_reduce(tensor)
    tensor.sum().item()
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=timeout))
    if job.rank == job.ranks - 1:
        if how == "dies":
            os._exit(1)
        if how == "never comes":
            return None
        tensor = tensor[:-1]
    start = time.monotonic()
    errors = []
    for _ in range(2):  # the second call must not seem to work either
        try:
            dist.all_reduce(tensor)
            tensor.sum().item()
        except RuntimeError as error:
            errors.append(str(error))
    return errors, time.monotonic() - start


def calls_for_the_library(job):
    """Make calls that no strategy can take, between others. Return the results and the counts."""
    job.join(dict.fromkeys(["all_reduce", "all_gather", "all_to_all"], "fused"))
    rank, ranks, device = job.rank, job.ranks, job.device
    found = {}
    flags = torch.tensor([rank == 0, False], device=device)
    dist.all_reduce(flags, dist.ReduceOp.MAX)
    found["bool"] = flags.tolist() == [True, False]

    given = torch.full((ranks * (rank + 1),), float(rank), device=device)
    result = torch.empty(ranks * (ranks + 1) // 2, device=device)
    dist.all_to_all_single(result, given, list(range(1, ranks + 1)), [rank + 1] * ranks)
    found["uneven"] = result.tolist() == [r for r in range(ranks) for _ in range(r + 1)]

    sent = torch.full((1 << 22 if device == "cuda" else 8,), float(rank), device=device)
    received = torch.empty_like(sent)
    batch = [
        dist.P2POp(dist.isend, sent, (rank + 1) % ranks),
        dist.P2POp(dist.irecv, received, (rank - 1) % ranks),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    found["batch"] = bool((received == (rank - 1) % ranks).all())

    if device == "cuda":  # waiting for the last call is enough, though NCCL has the averages
        chained = torch.ones(1 << 20, dtype=torch.float16, device=device)
        for op in [dist.ReduceOp.SUM, dist.ReduceOp.AVG] * 2 + [dist.ReduceOp.SUM]:
            torch.cuda._sleep(2_000_000 * rank)
            work = dist.all_reduce(chained, op, async_op=True)
        work.wait()
        found["chained"] = bool(((chained - ranks**3).abs() < 0.1).all())
        parts = [torch.empty(r + 1, device=device) for r in range(ranks)]
        own = torch.full((rank + 1,), float(rank), device=device)
        dist.all_gather(parts, own, async_op=True).wait()
        found["uneven gather"] = all((part == r).all() for r, part in enumerate(parts))

    objects = [None] * ranks
    dist.all_gather_object(objects, "x" * rank)
    found["objects"] = objects == ["x" * r for r in range(ranks)]

    tensor = torch.ones(3, device=device)
    dist.all_reduce(tensor[:0])
    dist.group.WORLD.allreduce(tensor, dist.ReduceOp.SUM).wait()
    dist.group.WORLD.allreduce([tensor]).wait()
    found["other forms"] = tensor.tolist() == [ranks**2] * 3
    dist.barrier()
    return found, backend.calls()


def interpreted(job, cases):
    """Run the GPU's launches on shared memory. Return the wrong cases, and the protocols."""
    from runner.backend import job_tables, launches
    from runner.harness.worker.shared import share
    from runner.schedules import same_bits
    from runner.schedules.strategy import Strategy, shipped

    job.join({})
    job_tables.ARENA_BYTES = 16 << 10  # so that the longer cases take several pieces
    schedules = [
        same_bits.rewritten(Strategy(shipped()[strategy]).verified(collective, [range(job.ranks)]))
        for collective, strategy, *_ in cases
    ]
    shelf = job_tables.Shelf(schedules, programs=2)
    gather = dist.group.WORLD.from_everyone
    mailboxes, arenas = (
        [torch.frombuffer(each, dtype=torch.uint8) for each in share(nbytes, gather)]
        for nbytes in (shelf.mailbox_bytes, job_tables.ARENA_BYTES)
    )
    addresses = ([each.data_ptr() for each in every] for every in (mailboxes, arenas))
    memory = launches.Memory(mailboxes[job.rank], *addresses, upload=torch.clone)
    made = launches.Launches(job.rank, memory, shelf, timeout=lambda: 60)
    wrong = []
    for case, schedule in zip(cases, schedules, strict=True):
        collective, _, dtype_name, length = case
        dtype = getattr(torch, dtype_name)
        declared = schedule.collective
        torch.manual_seed(0)
        inputs = torch.randint(9, (job.ranks, declared.takes(job.rank, job.ranks, 0), length))
        wanted = declared.gives(job.rank, job.ranks, 0)
        expected = torch.cat([inputs[list(origins), block].sum(0) for origins, block in wanted])
        memory = torch.full((len(expected) + 32,), 77, dtype=dtype)
        result = memory[16 + job.rank :][: len(expected)]  # only rank 0's is aligned
        given = inputs[job.rank].flatten().to(dtype)
        if collective == "all_reduce":
            given = result.copy_(given)
        launch = made.prepare(schedule, dtype, "sum", length * dtype.itemsize)
        launch(given.data_ptr(), result.data_ptr(), 0)
        if not torch.equal(result, expected.to(dtype)) or (memory == 77).sum() != 32:
            wrong.append(case)
    return wrong, {each.tables.grid.columns["protocol"] for each in made._loaded.values()}


def sums_of_sizes(job, of_each_rank, lengths, patch=""):
    """Make an all-reduce of each length. Return whether all were right, and the counts."""
    exec(patch, {"rank": job.rank})
    job.join(of_each_rank[job.rank % len(of_each_rank)], verbose=True)
    tensors = [torch.ones(length, device=job.device) for length in lengths]
    for tensor in tensors:
        dist.all_reduce(tensor)
    return all((tensor == job.ranks).all() for tensor in tensors), backend.calls()


def as_pytorch_calls_it(job):
    """Return whether each of the less direct ways to call a collective gives the right result."""
    warnings.simplefilter("ignore")
    job.join(dict.fromkeys(["all_reduce", "all_gather", "reduce_scatter", "broadcast"], "fused"))
    rank, ranks, world = job.rank, job.ranks, dist.group.WORLD
    ones = torch.ones(2 * ranks, 3, device=job.device)
    found = {}

    # Rank 0 must go on from its call, or the others never make theirs.
    tensor, token = ones.clone(), torch.zeros(1)
    dist.all_reduce(ones.clone())
    if rank:
        dist.recv(token, 0)
    work = dist.all_reduce(tensor, async_op=True)
    for other in range(1, 0 if rank else ranks):
        dist.send(token, other)

    def again(future):  # as DDP's hooks do
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    found["callback"] = (work.get_future().then(again).wait() == ranks**2).all()
    first, second, third = (ones * factor for factor in (1, 10, 100))
    time.sleep(0.2 * (rank == 1))  # so that the first call ends before `then` on this rank alone
    works = [dist.all_reduce(each, async_op=True) for each in (first, second)]
    time.sleep(0.2 * (rank == 1))
    # On a GPU, a future holds its waiter's stream back only for the tensors that it returns.
    works[0].get_future().then(
        lambda _: dist.all_reduce(third, async_op=True).get_future().wait()
    ).wait()
    works[1].wait()
    found["callback's order"] = (second == 10 * ranks).all() & (third == 100 * ranks).all()
    wrapped = functional.all_reduce(ones, "sum", world)
    dist.all_reduce(wrapped)
    found["wrapper"] = (wrapped == ranks**2).all()
    scattered = functional.reduce_scatter_tensor(ones, "sum", 0, world)
    found["functional"] = torch.equal(
        functional.all_gather_tensor(scattered, 0, world), ones * ranks
    )
    both = [ones.clone(), ones[0].clone()]
    with dist._coalescing_manager(async_ops=True) as manager:
        for each in both:
            dist.all_reduce(each)
    manager.wait()
    found["coalesced"] = all((each == ranks).all() for each in both)
    values = torch.arange(6.0, device=job.device).view(2, 3)
    parameter = nn.Parameter(values.t().contiguous().t() if rank else values.clone())
    dist.all_reduce(parameter)
    found["strides"] = torch.equal(parameter, values * ranks)
    with torch.inference_mode():
        inferred = (ones * (1 + 2j))[:, 1]
        dist.all_reduce(inferred, async_op=True).wait()
        found["complex"] = (inferred == ranks * (1 + 2j)).all()
        dist.all_reduce(ones.bfloat16())
    dist.all_reduce(halves := ones.bfloat16())
    found["after inference"] = (halves == ranks).all()
    leaf = ones.clone().requires_grad_()
    saved = leaf.t().exp()
    dist.all_reduce(saved)
    saved.sum().backward()  # autograd refuses a tensor whose version has changed
    negated, gathered = (ones[0, :1] * 2j).conj().imag, ones.new_empty(ranks)
    dist.all_gather_into_tensor(gathered, negated)
    found["negated view"] = (gathered == -2).all()
    model = nn.parallel.DistributedDataParallel(_model(job.device), find_unused_parameters=True)
    with model.join():  # a rank that has run out of data makes its calls in another form
        for _ in range(1 + rank):
            model(ones.new_ones(2, 33)).sum().backward()
    if job.device == "cpu":
        traced = make_fx(lambda x: dist.all_reduce(x) or x, tracing_mode="fake")(ones)
        found["traced"] = "c10d.allreduce_" in traced.code
    return {name: bool(is_right) for name, is_right in found.items()}, backend.calls()
