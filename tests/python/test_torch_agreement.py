"""The handshake, process groups, and the topology that ranks find."""

import datetime
import functools
import random
import weakref
from dataclasses import replace
from unittest import mock

import meshplan
import pytest
import torch
import torch.distributed as dist
from meshplan import DisagreementError, Layout, Link, Mesh, Topology
from meshplan.torch import (
    _job,
    _move,
    configure,
    describe,
    redistribute,
    redistribute_local,
    transfer,
)
from support.world import World
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

on = functools.partial(Layout, Mesh("a=2,b=2"))


def gather(extent, dtype=torch.float32, src="(a,b)", dst="None"):
    tile = torch.full([extent // 4], dist.get_rank(), dtype=dtype)
    return redistribute_local(tile, on(src), on(dst), [extent])


def run_disagreements():
    odd = dist.get_rank() == 2
    for differently in [
        lambda: gather(400 if odd else 404),
        lambda: gather(408, torch.float16 if odd else torch.bfloat16),
        lambda: gather(412, dst="(a,b)" if odd else "None"),
        lambda: gather(416, src="(b,a)" if odd else "(a,b)"),
    ]:
        with pytest.raises(DisagreementError, match=r"ranks (2 and \d|\d and 2) have different"):
            differently()

    def of_another_planner(*args, **options):
        return meshplan.plan(*args, **options)._replace(fingerprint=str(int(odd)) * 32)

    with mock.patch.object(_move, "plan", of_another_planner), pytest.raises(DisagreementError):
        gather(420)

    error = (ValueError, r"tile of shape \[3\]") if odd else (DisagreementError, "rank 2 failed")
    with pytest.raises(error[0], match=error[1]):
        redistribute_local(torch.zeros(3 if odd else 106), on("(a,b)"), on("None"), [424])
    assert gather(424).tolist() == [rank for rank in range(4) for _ in range(106)]


def test_a_disagreement_is_an_error_on_every_rank(world4):
    world4.run(run_disagreements)


def run_checking_always():
    configure(check="always")
    gather(428), gather(432)
    with pytest.raises(DisagreementError):
        gather(428 if dist.get_rank() else 432)
    configure()


def test_checking_always_catches_known_requests_out_of_step(world4):
    world4.run(run_checking_always)


def run_out_of_step():
    def all_reduce(extent):
        return redistribute_local(torch.ones(extent), on("None;a:sum,b:sum"), on("None"), [extent])

    all_reduce(4)
    dist.barrier()
    dist.group.WORLD.set_timeout(datetime.timedelta(seconds=2))
    if dist.get_rank() == 2:
        with pytest.raises(DisagreementError, match="repeating an earlier request"):
            all_reduce(8)
    else:
        with pytest.raises(RuntimeError):
            all_reduce(4)


def test_a_new_request_among_known_ones_ends_in_an_error_that_says_so():
    with World(4) as world:
        world.run(run_out_of_step)


def run_with_one_rank_forgetting():
    gather(4)
    with mock.patch.object(dist, "all_gather_single", wraps=dist.all_gather_single) as handshakes:
        for _ in range(3):
            assert gather(436).sum() == 6 * 109
            if dist.get_rank() == 1:
                _job.current_job()._prepared.clear()
                meshplan.connect()
    return handshakes.call_count


def test_the_handshake_happens_once_whatever_a_cache_forgets(world4):
    assert world4.run(run_with_one_rank_forgetting) == [1] * 4


def group_count():
    return len(dist.distributed_c10d._world.pg_map)


def run_counting_groups():
    configure(transport="collectives")
    mesh = DeviceMesh("cpu", torch.arange(8).view(2, 2, 2))
    counts = [group_count()]
    for size, axes in [(3, [0]), (3, [1]), (3, [0, 1, 2]), (3, [0, 2]), (5, [0, 2])]:
        placements = [Partial() if axis in axes else Replicate() for axis in range(3)]
        got = redistribute(
            DTensor.from_local(torch.ones(size), mesh, placements), [Replicate()] * 3
        )
        assert got.to_local().tolist() == [2 ** len(axes)] * size
        counts.append(group_count())
    return [count - counts[0] for count in counts[1:]]


def run_with_a_group_made_later():
    """A rank that prepares a move again must run it as before, for the others do."""
    pair = Layout(Mesh("a=2,b=4"), "None;a:sum"), Layout(Mesh("a=2,b=4"), "None")
    for transport in ("auto", "collectives", "auto"):
        configure(transport=transport)
        assert redistribute_local(torch.ones(3), *pair, [3]).tolist() == [2] * 3
        if dist.get_rank() == 1:
            _job.current_job()._prepared.clear()


def run_overlapping_teams():
    """Each rank meets other groups, in another order, and non-members never hear of them."""
    rng, rank = random.Random(1), dist.get_rank()
    for _ in range(12):
        ranks = rng.sample(range(8), rng.choice([2, 3]))
        line = functools.partial(Layout, Mesh({"x": len(ranks)}, ranks))
        if rank in ranks:
            got = redistribute_local(torch.tensor([rank]), line("x"), line("None"), [len(ranks)])
            assert got.tolist() == ranks


def test_groups_are_reused_and_made_once_by_their_members():
    with World(8) as world:
        assert world.run(run_counting_groups) == [[0, 0, 0, 1, 1]] * 8
        world.run(run_with_a_group_made_later)
        world.run(run_overlapping_teams)


def run_beside_a_fake_group():
    import torch.testing._internal.distributed.fake_pg

    mesh = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("dp", "tp"))
    mesh._flatten(backend_override="fake")
    tensor = DTensor.from_local(torch.tensor([dist.get_rank()]), mesh, [Shard(0)] * 2)
    assert redistribute(tensor, [Replicate()] * 2).to_local().tolist() == [0, 1, 2, 3]


def run_with_meshes_rebuilt():
    configure(transport="collectives")
    for _ in range(2):
        mesh = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("dp", "cp"))
        tensor = DTensor.from_local(torch.tensor([dist.get_rank()]), mesh, [Shard(0)] * 2)
        got = redistribute(tensor, [Shard(0), Replicate()])
        assert got.device_mesh is mesh
        assert got.to_local().tolist() == mesh.mesh[dist.get_rank() // 2].tolist()
        dist.barrier()
        for group in mesh.get_all_groups():
            dist.destroy_process_group(group)


def run_in_a_new_job(store):
    """The ranks swap their numbers, so that nothing remembered from before is right."""
    rank = dist.get_rank()
    gather(4)
    dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("gloo", f"file://{store}", rank=3 - rank, world_size=4)
    assert gather(4).tolist() == [0, 1, 2, 3]
    source, target = {"w": torch.ones(2)} if rank == 0 else {}, {"w": torch.zeros(2)}
    manifest = describe(source, target)
    transfer(manifest, source, target)
    assert target["w"].all()

    default = weakref.ref(dist.group.WORLD)
    dist.barrier()
    dist.destroy_process_group()
    assert default() is None, "it keeps its store, and a new job at that address would hang"


def test_no_fake_or_destroyed_group_is_used_or_kept(tmp_path):
    with World(4) as world:
        world.run(run_beside_a_fake_group)
        world.run(run_with_meshes_rebuilt)
        world.run(run_in_a_new_job, tmp_path / "store")


def topologies_used():
    figures = Topology(inter=Link(bytes_per_us=100))
    with mock.patch.object(_move, "plan", wraps=meshplan.plan) as asked:
        for topology in (Topology(), figures, None):
            configure(topology=topology)
            mesh = DeviceMesh("cpu", [0, 1, 2, 3])
            tensor = DTensor.from_local(torch.tensor([dist.get_rank()]), mesh, [Shard(0)])
            assert redistribute(tensor, [Replicate()]).to_local().tolist() == [0, 1, 2, 3]
    return [call.kwargs["topology"] for call in asked.call_args_list]


@pytest.mark.parametrize(
    ("nodes", "found"),
    [
        ("0000", Topology(ranks_per_node=4)),
        ("1100", Topology(ranks_per_node=2)),
        ("0111", Topology(nodes=[0, 1, 1, 1])),
    ],
)
def test_every_rank_finds_the_same_nodes_in_torchruns_environment(nodes, found):
    with World(4, lambda rank: {"GROUP_RANK": nodes[rank]}) as world:
        by_default = found if len(set(nodes)) > 1 else None
        assert (
            world.run(topologies_used) == [[by_default, replace(found, inter=Link(100)), None]] * 4
        )
