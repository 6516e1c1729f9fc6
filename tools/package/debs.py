"""Makes the Debian packages with debhelper, from the files in debian/."""

import email.utils
import os
import shutil
from pathlib import Path

import notices
from staging import SOURCE, Build, Failure, run, source_time


def _require_debians_interpreters(bindings: Path) -> None:
    suffix = run("/usr/bin/python3", "-Ic", "import _imp; print(_imp.extension_suffixes()[0])")
    if not (bindings / f"python/ringprof/_native{suffix.strip()}").exists():
        raise Failure("the build lacks Debian's Python; add /usr/bin/python3 to -Dpythons")
    version = run("/usr/bin/ruby", "--disable-gems", "-e", "print RUBY_VERSION[/\\d+.\\d+/]")
    if not (bindings / f"ruby/ringprof_{version.replace('.', '_')}.so").exists():
        raise Failure("the build lacks Debian's Ruby; add /usr/bin/ruby to -Drubies")


def make(build: Build, work: Path) -> list[Path]:
    debian = shutil.copytree(SOURCE / "tools/package/debian", work / "debian")
    (work / "source").symlink_to(SOURCE)
    usr = build.copy_to(debian / "tmp/usr", prefix="/usr", libdir=build.libdir)
    _require_debians_interpreters(usr / build.libdir / "ringprof")
    (usr / "share/doc/ringprof").mkdir(parents=True)
    for name in notices.compiled_in():
        shutil.copyfile(notices.copyright_file(name), usr / f"share/doc/ringprof/{name}.copyright")

    name = os.environ.get("DEBFULLNAME") or "The ringprof project"
    address = os.environ.get("DEBEMAIL", "")
    (debian / "changelog").write_text(
        f"ringprof ({build.version}) unstable; urgency=medium\n\n  * Built from source.\n\n"
        f" -- {name} <{address}>  {email.utils.formatdate(source_time())}\n"
    )
    variables = {
        "DEB_RULES_REQUIRES_ROOT": "no",
        "LIBDIR": build.libdir,
        "MAINTAINER": f"{name} <{address}>" if address else name,
    }
    run("make", "-f", "debian/rules", "binary", folder=work, variables=variables)
    return sorted(work.glob("*.deb"))
