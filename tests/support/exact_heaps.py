"""Hosts whose heap is known exactly: see tests/workloads/exporter/hoarder.c."""

import pprof
from exporting import Host
from harness import LIBRARY, preload, workload

HOARDER = workload("exporter/hoarder")
BLOCK = 1000


def hoarder(folder, kinds="heap", app="app", preloaded=True):
    """Starts a hoarder that puts its ring in `folder`, an exporting.Folder."""
    env = {
        "RINGPROF_SIDECAR": folder.path,
        "RINGPROF_APP": app,
        "RINGPROF_PROFILE": kinds,
        "RINGPROF_HEAP_INTERVAL": 1,
    }
    return Host(folder.harness, [HOARDER], env=env | (preload(LIBRARY) if preloaded else {}))


def blocks(samples, sample_type, site="keep_blocks"):
    """The number of blocks from `site`. `sample_type` is "alloc" or "inuse"."""
    own = [each.values for each in samples if each.stack[0] == site]
    objects = sum(values.get(f"{sample_type}_objects", 0) for values in own)
    assert sum(values.get(f"{sample_type}_space", 0) for values in own) == objects * BLOCK
    return objects


def kept(path):
    """(allocated, in use): the counts of keep_blocks' blocks in a pprof file."""
    samples = pprof.read(path).samples
    return blocks(samples, "alloc"), blocks(samples, "inuse")


def pushed_inuse(receiver):
    """The count of keep_blocks' blocks in use in each push that has any, oldest first."""
    pushes = sorted(receiver.pushes, key=lambda push: push.profile.time_nanos)
    return [count for push in pushes if (count := blocks(push.samples, "inuse"))]
