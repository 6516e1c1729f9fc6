"""make.py BUILD_FOLDER OUTPUT_FOLDER KIND...: the part of `build` that follows compiling."""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import bundle
import debian
import python_wheel
from staging import SOURCE, Build, Failure, run, source_time


def make_tarball(build: Build, work: Path) -> list[Path]:
    root = build.copy_to(work / "root", libdir="lib")
    for description in root.glob("lib/pkgconfig/*.pc"):
        build.move_prefix(description, "${pcfiledir}/../..", "lib")
    shutil.copytree(SOURCE / "docs", root / "share/doc/ringprof")
    glibc = bundle.carry_libraries(root, root / "share/doc/ringprof/licenses")

    def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        member.mtime = source_time()
        return member

    path = work / f"ringprof-{build.version}-glibc{glibc}-{os.uname().machine}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        archive.add(root, f"ringprof-{build.version}", filter=as_root)
    return [path]


def make_gem(work: Path) -> list[Path]:
    version = "print Gem::Specification.load('ringprof.gemspec').version"
    path = work / f"ringprof-{run('ruby', '-e', version, folder=SOURCE)}.gem"
    run("gem", "build", "ringprof.gemspec", "--output", path, folder=SOURCE)
    return [path]


MAKERS = {"deb": debian.make, "tarball": make_tarball, "wheel": python_wheel.make}


def main(build_folder: Path, output: Path, kinds: list[str]) -> None:
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="ringprof-package-") as scratch:
        build = None
        for kind in dict.fromkeys(kinds):
            work = Path(scratch, kind)
            work.mkdir()
            if kind == "gem":
                made = make_gem(work)
            else:
                build = build or Build(build_folder, Path(scratch, "installed"))
                made = MAKERS[kind](build, work)
            output.mkdir(parents=True, exist_ok=True)
            for path in made:
                print(shutil.move(path, output / path.name), flush=True)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]), sys.argv[3:])
    except (Failure, OSError) as error:
        sys.exit(f"package: {error}")
