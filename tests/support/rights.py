"""The scenarios of tests/workloads/hosts/rights.c."""

import os

CHANGES_OF_USER = [
    (scenario, variant, *rest)
    for scenario, *rest in [
        ["becomes_nobody"],
        ["keeps_capabilities"],
        ["root_without_capabilities"],
        ["switches_users", "first"],
        ["switches_users", "other"],
        ["changes_user_by_syscall"],
    ]
    for variant in ("seen", "unseen")
] + [("becomes_nobody", "masked"), ("keeps_capabilities", "masked")]
FILTERS = [
    ("filters", "prctl", "ptrace"),
    ("filters", "seccomp", "ptrace"),
    ("filters", "seccomp", "clone"),
    ("filters", "unseen", "ptrace"),
]
# RLIMIT_NPROC counts all of a user's processes, so its tests need a user that nothing else runs as.
LONE_USER = 100_000 + os.getpid()
