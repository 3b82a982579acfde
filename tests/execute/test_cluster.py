"""Jobs on a real Dask scheduler with two worker processes, on the loopback interface."""

import os
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import psutil
import pytest
from distributed import Client

import pyfijimorph as pfm
from tests.execute.helpers import list_cached_results, read_result_files
from tests.helpers import QUICK_OPTIONS

pytestmark = pytest.mark.slow


class Cluster(NamedTuple):
    client: Client
    workers: list[subprocess.Popen]


@pytest.fixture
def cluster(tmp_path):
    scheduler_file = tmp_path / "scheduler.json"

    def start_dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", scheduler_file]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path)

    scheduler = start_dask("scheduler", "--port", "0")
    workers = [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file=str(scheduler_file), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield Cluster(client, workers)
    finally:
        for process in (scheduler, *workers):
            process.kill()
            process.wait()


def test_cluster_runs_user_step_that_imports_local_module(cluster, study, tmp_path):
    script_directory = tmp_path / "scripts"  # It is not on the import path of the Dask workers.
    script_directory.mkdir()
    (script_directory / "helper.py").write_text(
        "def threshold_red(image, level): return image[..., 0] < level"
    )
    (script_directory / "job.py").write_text(
        "import helper, pyfijimorph as pfm\n"
        "@pfm.step('segment')\n"
        "def dark(field): field.labels = helper.threshold_red(field.image, 120)\n"
        "recipe = pfm.Recipe(steps=[{'step': 'dark'}, {'step': 'analyze_particles'}])\n"
        f"pfm.run({str(study / 'images' / 'benign')!r}, 'out', recipe=recipe, "
        f"scheduler={cluster.client.scheduler.address!r})"
    )
    subprocess.run([sys.executable, "job.py"], cwd=script_directory, check=True)
    features = pfm.Result(script_directory / "out").features
    assert len(features) == 6
    assert features["Count"].min() > 5


def test_cluster_matches_local_run_when_worker_is_killed(cluster, study, tmp_path):
    images = study / "images"
    output_directory = tmp_path / "address"
    expected = read_result_files(pfm.run(images, tmp_path / "local", **QUICK_OPTIONS).folder)
    result_counts_at_kill = []

    def kill_worker_after_first_result():
        while not (results := list_cached_results(output_directory)):
            time.sleep(0.002)
        result_counts_at_kill.append(len(results))
        psutil.Process(cluster.workers[1].pid).kill()

    threading.Thread(target=kill_worker_after_first_result, daemon=True).start()
    address = cluster.client.scheduler.address
    assert not pfm.run(images, output_directory, scheduler=address, **QUICK_OPTIONS).failures
    assert 0 < result_counts_at_kill[0] < 12
    assert not pfm.run(
        images, tmp_path / "client", scheduler=cluster.client, **QUICK_OPTIONS
    ).failures
    assert read_result_files(output_directory) == expected
    assert read_result_files(tmp_path / "client") == expected


def test_run_stops_without_workers_or_scheduler_and_resumes(cluster, study, tmp_path):
    images = study / "images"
    output_directory = tmp_path / "out"
    options = {"scheduler": cluster.client.scheduler.address, **QUICK_OPTIONS}
    cache_directory = output_directory / ".pyfijimorph" / "cache"

    def install_exit_on_download(dask_worker):
        get_data = dask_worker.handlers["get_data"]

        async def exit_after_first_result(comm, **request):
            if any(cache_directory.glob("*.zip")):
                os._exit(1)
            return await get_data(comm, **request)

        dask_worker.handlers["get_data"] = exit_after_first_result

    def install_exit_on_submit(dask_scheduler):
        dask_scheduler.stream_handlers["update-graph"] = lambda **_: os._exit(1)

    cluster.client.run(install_exit_on_download)
    with pytest.raises(pfm.PyfijimorphError, match="has no workers"):
        pfm.run(images, output_directory, timeout=20, **options)
    assert 0 < len(list_cached_results(output_directory)) < 12
    cluster.client.run_on_scheduler(install_exit_on_submit)
    with pytest.raises(pfm.PyfijimorphError, match="scheduler was lost"):
        pfm.run(images, output_directory, timeout=60, **options)
    assert len(pfm.run(images, output_directory, **QUICK_OPTIONS).features) == 12
