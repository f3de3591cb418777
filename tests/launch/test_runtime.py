"""What reaches `jax.distributed`. Nothing here opens a socket, or looks for a real cluster."""

import pytest
from jax._src.clusters import ClusterEnv, SlurmCluster

from trisl_jax.errors import UserError
from trisl_jax.launch import arguments, runtime

BY_HAND = "--coordinator_address=127.0.0.1:9 --num_processes=2 --process_id=1"
SLURM = {"JOB_ID": "4096", "STEP_NODELIST": "node[07-08]", "PROCID": "1", "STEP_NUM_NODES": "2"}


class Reached(Exception):
    pass


@pytest.fixture
def join(monkeypatch):
    def initialize(*given, **options):
        raise Reached(*given, options)

    def call(flags, **slurm):
        for name, value in slurm.items():
            monkeypatch.setenv(f"SLURM_{name}", value)
        runtime.join_hosts(arguments.parse(f"pdw train --workdir=w {flags}".split()).flags)

    monkeypatch.setattr(ClusterEnv, "_cluster_types", [SlurmCluster])  # It reads variables alone.
    monkeypatch.setattr("jax.distributed.initialize", initialize)
    return call


@pytest.mark.parametrize(
    ("flags", "address"), [("--distributed", "node07:61440"), (BY_HAND, "127.0.0.1:9")]
)
@pytest.mark.parametrize(("tasks", "place", "gpus"), [("2", "0", None), ("8", "1", [1])])
def test_a_lone_process_gets_all_gpus_and_the_coordinator_one_address(
    join, flags, address, tasks, place, gpus
):
    with pytest.raises(Reached) as reached:
        join(flags, **SLURM, NTASKS=tasks, LOCALID=place)
    found, _, process, devices, options = reached.value.args
    assert (found, process, devices) == (address, 1, gpus)
    assert options == {
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": address,
    }


@pytest.mark.parametrize(
    ("neighbours", "rank", "gpus"), [("", "", None), ("1", "0", None), ("4", "3", [3])]
)
def test_the_variables_of_a_batch_script_choose_no_gpu(join, monkeypatch, neighbours, rank, gpus):
    monkeypatch.delenv("SLURM_STEP_NUM_NODES", raising=False)
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", neighbours)
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_RANK", rank)
    with pytest.raises(Reached) as reached:
        join(BY_HAND, JOB_ID="4096", NTASKS="8", LOCALID="0")
    assert reached.value.args[3] == gpus


def test_with_no_cluster_the_flags_are_named(join, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(UserError, match="--coordinator_address"):
        join("--distributed")
