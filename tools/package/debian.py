"""The Debian packages: the collector, its development files, and all the rest."""

import gzip
import hashlib
import os
import shutil
from pathlib import Path

import notices
from staging import SOURCE, Build, Failure, binaries_in, files_in, move, run

COLLECTOR, DEVELOPMENT, MAIN = "libringprof0", "libringprof-dev", "ringprof"
ABOUT = """
 ringprof samples a program from inside, into a ring in shared memory. A
 separate process turns the samples into CPU, heap and wall-clock profiles,
 for files or for Grafana Pyroscope.
 .
 """
FIELDS = {
    COLLECTOR: {
        "Section": "libs",
        "Multi-Arch": "same",
        "Suggests": "libunwind8",
        "Description": f"continuous profiler - collector{ABOUT}"
        "This package is all that a program needs when a sidecar reads its rings.",
    },
    DEVELOPMENT: {
        "Section": "libdevel",
        "Description": f"continuous profiler - development files{ABOUT}"
        "This package has the header, the static library and the pkg-config files.",
    },
    MAIN: {
        "Section": "devel",
        "Recommends": "ca-certificates",
        "Suggests": f"{DEVELOPMENT}, libdebuginfod1",
        "Enhances": "python3, ruby",
        "Description": f"continuous profiler for native, Python and Ruby programs{ABOUT}"
        "This package has the command, the exporter, and the Python and Ruby bindings.",
    },
}
NO_LICENCE = "ringprof's source states no licence and no copyright holder.\n"
COMPILED_IN = """
ringprof and ringprof-exporter have parts of libiberty (LGPL-2.1+, see
/usr/share/common-licenses/LGPL-2.1), of libc++abi (Apache-2.0 with LLVM's
exception) and of uthash (BSD-1-Clause) compiled in. Their notices are in
libiberty-dev.copyright, libc++abi-*-dev.copyright and uthash-dev.copyright.
"""
KEPT_SYMBOLS = "# The profiler's own functions show in profiles.\nunstripped-binary-or-object\n"


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(target, link.parent))


def _add_python(root: Path, libdir: str) -> None:
    package = f"usr/{libdir}/ringprof/python/ringprof"
    suffix = run("/usr/bin/python3", "-Ic", "import _imp; print(_imp.extension_suffixes()[0])")
    if not (root / package / f"_native{suffix.strip()}").exists():
        raise Failure("the build lacks Debian's Python; add /usr/bin/python3 to -Dpythons")
    _link(root / "usr/lib/python3/dist-packages/ringprof", root / package)
    compile_all = f"if command -v py3compile >/dev/null; then\n\tpy3compile /{package}\nfi"
    clean = f"find /{package} -name __pycache__ -prune -exec rm -r {{}} +"
    for name, script in {"postinst": compile_all, "prerm": clean}.items():
        _write(root / "DEBIAN" / name, f"#!/bin/sh\nset -e\n{script}\n", 0o755)


def _add_ruby(root: Path, libdir: str) -> None:
    extensions = root / f"usr/{libdir}/ringprof/ruby"
    version = run("/usr/bin/ruby", "--disable-gems", "-e", "print RUBY_VERSION[/\\d+.\\d+/]")
    if not (extensions / f"ringprof_{version.replace('.', '_')}.so").exists():
        raise Failure("the build lacks Debian's Ruby; add /usr/bin/ruby to -Drubies")
    library = root / "usr/lib/ruby/vendor_ruby"
    shutil.copytree(SOURCE / "collector/bindings/ruby/lib", library, copy_function=shutil.copyfile)
    _link(library / "ringprof/lib/ringprof/ruby", extensions)  # where the gem has them


def _lay_out(build: Build, roots: dict[str, Path]) -> None:
    usr = build.copy_to(roots[MAIN] / "usr", build.libdir)
    lib = build.libdir
    for description in usr.glob(f"{lib}/pkgconfig/*.pc"):
        build.move_prefix(description, "/usr", lib)
    for page in files_in(usr / "share/man"):
        Path(f"{page}.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    move(usr / "share/zsh/site-functions", usr / "share/zsh/vendor-completions")
    shutil.copytree(SOURCE / "docs", usr / "share/doc/ringprof", copy_function=shutil.copyfile)
    for name in notices.compiled_in():
        notice = notices.copyright_file(name)
        shutil.copyfile(notice, usr / f"share/doc/ringprof/{name}.copyright")

    parts = {
        COLLECTOR: [f"{lib}/*.so.0"],
        DEVELOPMENT: ["include", f"{lib}/*.so", f"{lib}/*.a", f"{lib}/pkgconfig", "share/man/man3"],
    }
    for name, patterns in parts.items():
        for path in [path for pattern in patterns for path in usr.glob(pattern)]:
            move(path, roots[name] / "usr" / path.relative_to(usr))
    _add_python(roots[MAIN], lib)
    _add_ruby(roots[MAIN], lib)

    libraries = (path.name.removesuffix(".so.0") for path in binaries_in(roots[COLLECTOR]))
    shlibs = "".join(f"{name} 0 {COLLECTOR} (>= {build.version})\n" for name in libraries)
    _write(roots[COLLECTOR] / "DEBIAN/shlibs", shlibs)
    _write(roots[COLLECTOR] / "DEBIAN/triggers", "activate-noawait ldconfig\n")


def _depends(name: str, version: str, work: Path) -> str:
    # The same release, since the command and the bindings use the collector's private interfaces.
    depends = [] if name == COLLECTOR else [f"{COLLECTOR} (= {version})"]
    if binaries := binaries_in(work / "debian" / name):
        flags = ["-O", f"-x{COLLECTOR}", f"-S{work}/debian/{COLLECTOR}"]
        found = run("dpkg-shlibdeps", *flags, *binaries, folder=work)
        depends += [found.strip().removeprefix("shlibs:Depends=")]
    if name == MAIN:
        depends += ["libcurl4 (>= 7.68)"]  # loaded on demand, so dpkg-shlibdeps does not see it
    return ", ".join(depends)


def _maintainer() -> str:
    name, address = os.environ.get("DEBFULLNAME"), os.environ.get("DEBEMAIL")
    return (name or "The ringprof project") + (f" <{address}>" if address else "")


def make(build: Build, work: Path) -> list[Path]:
    roots = {name: work / "debian" / name for name in FIELDS}
    _lay_out(build, roots)
    # dpkg-shlibdeps runs only in what looks like a source package.
    stanzas = "".join(f"\nPackage: {name}\nArchitecture: any\n" for name in roots)
    _write(work / "debian/control", f"Source: ringprof\n{stanzas}")
    architecture = run("dpkg", "--print-architecture").strip()

    made = []
    for name, root in roots.items():
        notice = NO_LICENCE + (COMPILED_IN if name == MAIN else "")
        _write(root / f"usr/share/doc/{name}/copyright", notice)
        if binaries_in(root):
            _write(root / f"usr/share/lintian/overrides/{name}", KEPT_SYMBOLS)
        for folder, _, _ in os.walk(root):
            os.chmod(folder, 0o755)
        sums, size = "", 0
        for path in files_in(root / "usr"):
            path.chmod(0o755 if path.parent.name == "bin" else 0o644)
            sums += f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n"
            size += path.stat().st_size // 1024 + 1
        fields = {
            "Package": name,
            **({} if name == MAIN else {"Source": MAIN}),
            "Version": build.version,
            "Architecture": architecture,
            "Maintainer": _maintainer(),
            "Installed-Size": str(size),
            "Depends": _depends(name, build.version, work),
            "Priority": "optional",
            **FIELDS[name],
        }
        _write(root / "DEBIAN/md5sums", sums)
        _write(root / "DEBIAN/control", "".join(f"{k}: {v}\n" for k, v in fields.items()))
        made += [work / f"{name}_{build.version}_{architecture}.deb"]
        run("dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", root, made[-1])
    return made
