"""make.py BUILD_FOLDER OUTPUT_FOLDER KIND...: makes the packages, once `build` has compiled."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import debs
import python_wheel
import tarball
from staging import SOURCE, Build, Failure, run


def make_gem(work: Path) -> list[Path]:
    version = "print Gem::Specification.load('ringprof.gemspec').version"
    path = work / f"ringprof-{run('ruby', '-e', version, folder=SOURCE)}.gem"
    run("gem", "build", "ringprof.gemspec", "--output", path, folder=SOURCE)
    return [path]


MAKERS = {"deb": debs.make, "tarball": tarball.make, "wheel": python_wheel.make}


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
