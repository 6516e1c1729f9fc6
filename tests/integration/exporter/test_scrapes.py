"""What scrapers need: totals that can be subtracted, as Alloy does, and well-typed metrics."""

import json
import re
import shutil
import urllib.request
from collections import Counter

import pprof
import pythons
from exact_heaps import blocks, hoarder
from exporting import Host
from harness import LIBRARY, RINGPROF, preload, workload
from processes import wait_until

SCRIPT = """
import sys
def small(): return bytes(3_000_000)
def large(): return bytes(7_000_000)
for line in sys.stdin:
    for order in line.split(): globals().get(order, int)()
    print("ok", flush=True)
"""


class Scraper:
    def __init__(self, folder, *flags):
        self._folder = folder
        self._totals = Counter()
        folder.serve("--listen", "0", *flags)
        self._address = wait_until(self.status, "the exporter")["listen"]

    def status(self):
        command = ["status", "--json", "--dir", self._folder.path]
        result = self._folder.harness.ringprof(*command, check=False)
        return result.returncode == 0 and json.loads(result.stdout)

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self._address}{path}", timeout=60) as answer:
            return answer.read()

    def allocs(self, query=""):
        return pprof.Profile(self.get(f"/debug/pprof/allocs{query}")).samples

    def new_bytes(self):
        """Bytes allocated by function since the last call. Like Alloy, it identifies a sample by
        its addresses and labels.
        """
        totals, stacks, new = Counter(), {}, Counter()
        for sample in self.allocs():
            key = (tuple(frame.address for frame in sample.frames), *sample.labels.items())
            assert stacks.setdefault(key, sample.frames) == sample.frames, "two stacks merge"
            totals[key] += sample.values["alloc_space"]
        assert not self._totals - totals, "a total has fallen"
        for key, size in (totals - self._totals).items():
            new.update(dict.fromkeys((frame.function for frame in stacks[key]), size))
        self._totals = totals
        return new


def test_totals_never_fall_when_workers_end_and_their_rings_are_removed(folder):
    scraper = Scraper(folder, "--interval", "50ms")
    staying, leaving, other = hoarder(folder), hoarder(folder), hoarder(folder, app="other")
    for host in (staying, leaving, other):
        host.do("keep 5")
    assert scraper.new_bytes()["keep_blocks"] == 15_000
    for order in ("tag a", "keep 2", "fork 3", "exec", "keep 1"):
        leaving.do(order)
    leaving.end()
    other.end()
    wait_until(lambda: len(folder.rings()) == 1, "the ended workers' rings to go")
    new = scraper.new_bytes()
    assert (new["keep_blocks"], new["child_block"]) == (3000, 3000)
    assert (blocks(scraper.allocs(), "inuse"), blocks(scraper.allocs(), "alloc")) == (5, 18)
    assert blocks(scraper.allocs("?app=other"), "alloc") == 5

    staying.do("keep 4")
    staying.end()
    wait_until(lambda: not any(".ring" in path for path in folder.open_files()), "no open ring")
    assert scraper.new_bytes()["keep_blocks"] == 4000
    folder.finish()


def test_the_same_offsets_in_two_programs_stay_apart(harness, folder):
    scraper = Scraper(folder)
    env = {"RINGPROF_SIDECAR": folder.path, "RINGPROF_APP": "shop", "RINGPROF_PROFILE": "heap"}
    env |= {"RINGPROF_HEAP_INTERVAL": 1, **preload(LIBRARY)}
    duplicate = shutil.copy(workload("exporter/hoarder"), harness.folder / "duplicate")
    edits = ["--redefine-sym=keep_blocks=other_blocks", "--remove-section=.note.gnu.build-id", "-g"]
    harness.run(["objcopy", *edits, duplicate])
    env["LD_LIBRARY_PATH"] = LIBRARY.parent
    Host(harness, [workload("exporter/hoarder")], env=env).do("keep 2")
    Host(harness, [duplicate], env=env).do("keep 3")
    new = scraper.new_bytes()
    assert (new["keep_blocks"], new["other_blocks"]) == (2000, 3000)


@pythons.unsanitized
def test_python_functions_of_one_depth_stay_apart(harness, folder):
    scraper = Scraper(folder)
    (harness.folder / "worker.py").write_text(SCRIPT)
    flags = ["--sidecar", folder.path, "--profile", "heap", "--no-native-frames"]
    command = [
        RINGPROF,
        "run",
        *flags,
        "--heap-interval",
        "64k",
        pythons.interpreter(),
        "worker.py",
    ]
    for orders, megabytes in [("small large", (3, 7)), ("large large small", (3, 14))]:
        worker = Host(harness, command)
        worker.do(orders)
        new = scraper.new_bytes()
        assert (round(new["small"], -6), round(new["large"], -6)) == tuple(
            m * 10**6 for m in megabytes
        )
        worker.end()


def test_a_metric_is_a_counter_only_if_its_name_ends_in_total(folder):
    scraper = Scraper(folder)
    hoarder(folder).do("keep 1")

    def types():
        return dict(re.findall(r"(?m)^# TYPE (\S+) (\S+)$", scraper.get("/metrics").decode()))

    wait_until(lambda: "ringprof_heap_total_stacks" in types(), "the heap's figures")
    found = types()
    assert found == {name: "counter" if name.endswith("_total") else "gauge" for name in found}
