"""valgrind and the sanitizers report nothing of ours, and still report the program's own faults."""

from comparison import (  # noqa: F401 (fixtures)
    Program,
    Varies,
    comparison_fixture,
    in_each_mode,
    public_build_fixture,
)
from harness import SOURCE

CHECKED = SOURCE / "tests/workloads/same_as_unprofiled/checked.c"
DID_ITS_WORK = "parent: 4 threads\nchild: 4 threads\nchild's status: 0\n"
VALGRIND = ["valgrind", "--quiet", "--error-exitcode=9", "--vgdb=no"]
SAMPLES_EVERY_BLOCK = {"RINGPROF_HEAP_INTERVAL": 1}
PIDS_AND_ADDRESSES = Varies(r"==\d+==|0x[0-9A-Fa-f]+|(?<=pid=)\d+", "process ids and addresses")


def compiled_with(*flags):
    def prepare(trial, _port):
        command = ["gcc", "-g", "-O1", "-pthread", *flags, CHECKED, "-o", trial.scratch / "checked"]
        trial.run_unprofiled(command)

    return prepare


def checked(name, checker=(), flags=(), fault=(), **row):
    argv = [*checker, "{scratch}/checked", *fault]
    row.setdefault("shows", DID_ITS_WORK)
    return Program(name, argv, prepare=compiled_with(*flags), process_count=2, **row)


PROGRAMS = [
    checked("valgrind", VALGRIND),
    checked("valgrind-leak-check", [*VALGRIND, "--leak-check=full"]),
    checked(
        "valgrind-finds-a-leak",
        [*VALGRIND, "--leak-check=full", "--num-callers=1"],
        fault=["leak"],
        env=SAMPLES_EVERY_BLOCK,
        shows=" 3 bytes in 1 blocks are definitely lost",
        status=9,
        varies=(
            PIDS_AND_ADDRESSES,
            Varies(r"(?<=loss record )\d+ of \d+", "it numbers the blocks that are not lost too"),
        ),
    ),
    checked("asan", flags=["-fsanitize=address,undefined"], busy_in="allocate_and_add"),
    checked(
        "asan-finds-a-leak",
        flags=["-fsanitize=address"],
        fault=["leak"],
        env=SAMPLES_EVERY_BLOCK,
        shows=r"Direct leak of 3 byte\(s\) in 1 object",
        status=1,
        varies=(
            PIDS_AND_ADDRESSES,
            Varies(r"^.*/heap/hooks/.*\n", "a sampled block has our hook in its stack", ("all",)),
            Varies(r"#\d+", "that frame moves the numbers of the others"),
        ),
    ),
    checked("tsan", flags=["-fsanitize=thread"], busy_in="allocate_and_add"),
]


@in_each_mode(PROGRAMS)
def test_same_as_unprofiled(comparison, program, mode):
    comparison.check(program, mode)
