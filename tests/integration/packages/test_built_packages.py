"""What tools/package/build makes of this build, each tried where nothing else is installed."""

import base64
import csv
import hashlib
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pprof
import pytest
import pythons
import rubies
import venvs
from bare_root import BareRoot, libraries_of
from folded import Folded
from harness import ASAN_RUNTIME, BUILD, SOURCE, workload
from receiver import Authority, Receiver

pytestmark = [
    pytest.mark.skipif(bool(ASAN_RUNTIME), reason="no package holds a sanitized build"),
    pytest.mark.skipif(not shutil.which("dh"), reason="packages are made on Debian"),
]
TOOL = SOURCE / "tools/package/build"
EXAMPLES = SOURCE / "docs/examples"
HOST = workload("packaged")
CARRIED_AUTHORITIES = "lib/ringprof/bundled/ca-certificates.crt"


def printed_by(*argv):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, timeout=500).stdout


def files_of(packages):
    architecture = printed_by("dpkg", "--print-architecture").strip()
    names = (f"{name}:{architecture}" for name in packages)
    return [Path(line) for line in printed_by("dpkg-query", "--listfiles", *names).splitlines()]


def make(kind, folders):
    printed = printed_by(TOOL, "-C", BUILD, "-o", folders.mktemp("new packages"), kind)
    return [Path(line) for line in printed.splitlines()]


@pytest.fixture
def root(harness, tmp_path_factory):
    shutil.copy(HOST, harness.folder)
    return BareRoot(harness, tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    [tarball] = make("tarball", tmp_path_factory)
    folder = tmp_path_factory.mktemp("unpacked")
    printed_by("tar", "-xf", tarball, "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pythons.interpreter()
    [path] = make("wheel", tmp_path_factory)
    return path


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    pythons.interpreter()
    if "/usr/bin/ruby" not in [ruby.path for ruby in rubies.built().values()]:
        pytest.skip("-Drubies does not name Debian's Ruby")
    return {path.name.partition("_")[0]: path for path in make("deb", tmp_path_factory)}


def link_into(root, unpacked, prefix):
    shutil.copytree(unpacked, root.path(prefix), symlinks=True, copy_function=os.link)


def check_the_main_job(harness, root, command, env=None):
    """Returns the paths of the libraries that the host had loaded."""
    with Receiver() as server:
        flags = ["-q", "--profile", "cpu,heap,wall", "--server", server.url, "-o", "run.rcap"]
        result = root.run([command, "run", *flags, "--", "./packaged"], env=env)
        assert result.stderr == ""
        assert any("work" in sample.stack for sample in server.samples)
    for kind in ("cpu", "heap", "wall"):
        root.run([command, "replay", "run.rcap", "--profile", kind, "-o", f"{kind}.folded"])
        assert {"main", "work"} <= set(Folded(harness.folder / f"{kind}.folded").functions)
    return set(re.findall(r" (/.*\.so\S*)$", result.stdout, re.MULTILINE))


def check_an_example(harness, root, interpreter, example, function):
    shutil.copy(EXAMPLES / example, harness.folder)
    with Receiver() as server:
        env = {"SERVER": server.url, "PYTHONDONTWRITEBYTECODE": "1"}
        assert root.run([*interpreter, example], env=env).stderr == ""
        assert pythons.labels_in(server, function, "region") == {"eu"}


def check_frames(harness, root, command, script, function):
    result = root.run([command, "run", "-q", "-o", "script.folded", "--", *script])
    assert result.stderr == ""
    assert function in Folded(harness.folder / "script.folded").functions


def check_python(harness, root, command, python):
    check_an_example(harness, root, [python, "-B"], "python_basic.py", "find_nearest")
    script = [python, "-Bc", "def busy(): sum(range(6_000_000))\nbusy()"]
    check_frames(harness, root, command, script, "busy")


def add_python(root):
    root.add_program(pythons.DEBIAN, f"/usr/lib/python{pythons.version_of(pythons.DEBIAN)}")


def test_the_tarball_needs_only_glibc_and_keeps_its_libraries_from_the_host(
    harness, root, unpacked
):
    link_into(root, unpacked, "/opt/moved")
    # A host's own search path may hold other builds of the exporter's libraries.
    (harness.folder / "own").mkdir()
    for name in ("libcurl.so.4", "libssl.so.3"):
        (harness.folder / "own" / name).write_text("not for the exporter")
    env = {"LD_LIBRARY_PATH": harness.folder / "own"}
    loaded = check_the_main_job(harness, root, "/opt/moved/bin/ringprof", env)
    ours = {"libringprof.so.0", "libringprof-heap.so.0"}
    assert {Path(path).name for path in loaded if path.startswith("/opt")} == ours
    assert {path.name for path in unpacked.glob("lib/*.so.*")} == ours


def test_a_program_links_with_the_moved_tarball(harness, root, unpacked):
    env = {"PKG_CONFIG_PATH": unpacked / "lib/pkgconfig"}
    flags = harness.run(["pkg-config", "--cflags", "--libs", "ringprof"], env=env).stdout
    assert str(unpacked) in flags
    harness.run(["cc", EXAMPLES / "embedded.c", *flags.split(), "-Wl,-rpath,/usr/local/lib"])
    link_into(root, unpacked, "/usr/local")
    assert root.run(["./a.out"]).stderr == ""
    assert pprof.read(harness.folder / "shop.pb.gz").cpu_under("main") > 0


@pytest.mark.parametrize(
    ("trusted", "stranger", "is_delivered"),
    [
        ("/etc/ssl/certs/ca-certificates.crt", None, True),
        ("/etc/pki/tls/certs/ca-bundle.crt", None, True),
        (f"/opt/{CARRIED_AUTHORITIES}", None, True),
        (f"/opt/{CARRIED_AUTHORITIES}", "/etc/pki/tls/certs/ca-bundle.crt", False),
        (None, None, False),
    ],
)
def test_the_systems_authorities_count_and_else_the_carried_ones(
    harness, root, unpacked, trusted, stranger, is_delivered
):
    link_into(root, unpacked, "/opt")
    authority = Authority(harness.folder / "authority")
    for path, file in {
        trusted: authority.ca_file,
        stranger: unpacked / CARRIED_AUTHORITIES,
    }.items():
        if path:
            root.path(path).unlink(missing_ok=True)
            shutil.copy(file, root.path(path))
    with Receiver(tls=authority) as server:
        doctor = ["/opt/bin/ringprof", "doctor", "--server", server.url]
        result = root.run(doctor, check=False)
        assert bool(server.requests) == is_delivered, result.stdout
    assert is_delivered or "issuer certificate" in result.stdout, result.stdout


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_carried_libcurl_takes_the_sdks_variables(harness, root, unpacked, variable):
    link_into(root, unpacked, "/opt")
    authority = Authority(harness.folder / "authority")
    path = authority.ca_file if variable == "SSL_CERT_FILE" else authority.ca_file.parent
    with Receiver(tls=authority) as server:
        doctor = ["/opt/bin/ringprof", "doctor", "--server", server.url]
        result = root.run(doctor, env={variable: path}, check=False)
        assert server.requests, result.stdout


def test_what_is_carried_has_its_licence_and_is_in_the_manual(unpacked):
    licences = unpacked / "share/doc/ringprof/licenses"
    sources = dict(re.findall(r"(?m)^(\S+): (\S+)=", (licences / "SOURCES.txt").read_text()))
    # A -dev package has given a static archive, and need not be installed.
    owned = files_of(name for name in sources if re.match("z?lib(?!.*-dev)", name))
    carried = {path.name for path in unpacked.glob("lib/ringprof/bundled/*.so*")}
    assert "libcurl.so.4" in carried
    assert carried <= {path.name for path in owned}
    manual = (SOURCE / "docs/dependencies.md").read_text()
    for package, source in sources.items():
        assert "opyright" in (licences / f"{package}.txt").read_text(errors="replace")
        assert re.sub(r"toolchain-\d+", "toolchain-N", f"`{source}`") in manual
    assert (licences / "common-licenses/LGPL-2.1").exists()


def test_the_wheel_has_every_python_and_the_tarballs_files(wheel, unpacked, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    versions = [path.name.split("-")[1] for path in sorted(unpacked.rglob("_native.*.so"))]
    tags = ".".join(f"cp{version}" for version in versions)
    assert f"-{tags}-none-manylinux_" in wheel.name
    assert len(list(tmp_path.glob("ringprof/_native.*.so"))) == len(versions)

    # auditwheel must not touch the libraries that a host loads.
    for name in ("lib/libringprof.so.0", "lib/libringprof-heap.so.0", CARRIED_AUTHORITIES):
        assert (tmp_path / "ringprof" / name).read_bytes() == (unpacked / name).read_bytes()
    for extension in tmp_path.glob("ringprof/_native.*.so"):
        assert printed_by("patchelf", "--print-rpath", extension) == "$ORIGIN/lib\n"

    def build_ids(root):  # auditwheel renames the libraries
        notes = printed_by("readelf", "--notes", *root.glob("lib/ringprof/bundled/*.so*"))
        return sorted(re.findall(r"Build ID: (\w+)", notes))

    assert build_ids(tmp_path / "ringprof") == build_ids(unpacked) != []
    [licences] = tmp_path.glob("*.dist-info/licenses")
    assert set(os.listdir(licences)) == set(os.listdir(unpacked / "share/doc/ringprof/licenses"))


def test_the_wheel_needs_only_glibc_and_python(harness, root, wheel):
    python = pythons.interpreter()
    with zipfile.ZipFile(wheel) as archive:
        [record] = [name for name in archive.namelist() if name.endswith("/RECORD")]
        digests = {row[0]: row[1] for row in csv.reader(archive.read(record).decode().split())}
        assert set(digests) == set(archive.namelist())
        for name in set(digests) - {record}:
            digest = base64.urlsafe_b64encode(hashlib.sha256(archive.read(name)).digest())
            assert digests[name] == "sha256=" + digest.decode().rstrip("=")
        assert any(name.endswith("licenses/SOURCES.txt") for name in digests)

    harness.run([python, "-m", "venv", "--without-pip", "venv"])
    [pip] = Path("/usr/share/python-wheels").glob("pip-*.whl")
    programs = harness.folder / "venv/bin"
    install = [programs / "python", pip / "pip", "install", "--no-compile", f"{wheel}[otel]"]
    harness.run(install, env=dict(os.environ), timeout=300)  # with the caller's index
    venvs.check_the_command(harness, programs)
    venvs.check_the_import_and_spans(harness, programs)

    add_python(root)
    check_the_main_job(harness, root, programs / "ringprof")
    check_python(harness, root, programs / "ringprof", programs / "python")

    # HTTPS with the bundled authorities, while the host's search path has an unusable zlib.
    [package] = harness.folder.glob("venv/lib/*/site-packages/ringprof")
    authority = Authority(harness.folder / "authority")
    shutil.copy(authority.ca_file, package / CARRIED_AUTHORITIES)
    (harness.folder / "libz.so.1").write_text("not for the exporter")
    with Receiver(tls=authority) as server:
        doctor = [package / "bin/ringprof", "doctor", "--server", server.url]
        result = root.run(doctor, env={"LD_LIBRARY_PATH": harness.folder}, check=False)
        assert server.requests, result.stdout + result.stderr


def depends(deb):
    listed = printed_by("dpkg-deb", "--field", deb, "Depends")
    return {entry.split()[0] for entry in listed.split(",")}


def test_the_debs_run_with_what_they_depend_on(harness, root, debs):
    for deb in debs.values():
        harness.run(["dpkg-deb", "--extract", deb, root.folder])
    files = files_of(depends(debs["ringprof"]) - {"libringprof0", "libc6"})
    libraries = [path for path in files if re.fullmatch(r"lib.*\.so\.\d+", path.name)]
    root.copy(*libraries, *libraries_of(*libraries))
    check_the_main_job(harness, root, "/usr/bin/ringprof")

    add_python(root)
    check_python(harness, root, "/usr/bin/ringprof", pythons.DEBIAN)
    folders = "puts RbConfig::CONFIG.values_at('rubylibdir', 'rubyarchdir')"
    root.add_program("/usr/bin/ruby", *printed_by("/usr/bin/ruby", "-e", folders).split())
    ruby = ["/usr/bin/ruby", "--disable-gems"]
    check_an_example(harness, root, ruby, "tagged.rb", "Object#checkout")
    script = [*ruby, "-e", "def busy = 2_000_000.times { rand }; busy"]
    check_frames(harness, root, "/usr/bin/ringprof", script, "Object#busy")

    for file in ["man/man1/ringprof.1.gz", "man/man3/ringprof.3.gz", "zsh/vendor-completions"]:
        assert root.path(f"/usr/share/{file}").exists()
    [description] = root.folder.rglob("ringprof.pc")
    assert "prefix=/usr\n" in description.read_text()


def test_the_collectors_deb_is_enough_for_a_sidecars_host(harness, root, debs):
    assert depends(debs["libringprof0"]) == {"libc6"}
    harness.run(["dpkg-deb", "--extract", debs["libringprof0"], root.folder])
    root.add_program("/usr/bin/env")
    rings = harness.runtime_dir / "rings"
    rings.mkdir()
    variables = ["LD_PRELOAD=libringprof.so.0", f"RINGPROF_SIDECAR={rings}"]
    assert root.run(["/usr/bin/env", *variables, "./packaged"]).stderr == ""
    harness.ringprof("replay", *harness.rings(), "-o", "host.folded")
    assert "work" in Folded(harness.folder / "host.folded").functions


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name what to make"),
        (["rpm"], '"rpm" is not deb'),
        (["deb", "-o"], "-o needs a folder"),
        (["-C", ".", "deb"], "is not a build folder"),
        (["-C", BUILD, "-Dpythons=", "wheel"], "-Dpythons= would have no effect"),
    ],
)
def test_a_mistake_is_named(harness, arguments, message):
    result = harness.run([TOOL, *arguments], check=False)
    assert result.returncode != 0 and message in result.stderr
