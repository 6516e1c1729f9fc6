"""What tools/test installs starts no service, now or at the next boot."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import SOURCE

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="packages are made on Debian")

# A package starts and enables services through these, in its post-installation script.
STARTS_A_SERVICE = re.compile(r"invoke-rc\.d|update-rc\.d|deb-systemd-(helper|invoke)")
BASE_SYSTEM = {"required", "important", "standard"}
HARMLESS = {
    "libc6": "it restarts services only at an upgrade to another Debian release",
    "libpam0g": "it restarts services only at an upgrade to another Debian release",
    "x11-common": "its boot script makes two folders in /tmp, and leaves no process",
}

# Records each call, and downloads from the home folder.
FAKE_APT = """#!/bin/sh
echo "$*" >>"$HOME/apt.log"
case "$*" in *download*) cp "$HOME/$3"_1_all.deb . ;; esac
"""


def query(package, field):
    command = ["dpkg-query", "-W", "-f", f"${{{field}}}\n", package]
    return subprocess.run(command, capture_output=True, text=True).stdout.partition("\n")[0]


def starts_a_service(package):
    scripts = Path("/var/lib/dpkg/info")
    found = [*scripts.glob(f"{package}.postinst"), *scripts.glob(f"{package}:*.postinst")]
    return any(STARTS_A_SERVICE.search(path.read_text(errors="replace")) for path in found)


def test_no_installed_package_or_its_dependency_starts_a_service():
    rows = [line.split() for line in (SOURCE / "tools/packages.txt").read_text().splitlines()]
    packages = {row[0] for row in rows if row and row[0][0] not in "#[" and row[-1] != "unpack"}
    for package in list(packages):
        packages.update(re.findall(r"(?:^|, )([^ ,:]+)", query(package, "Depends")))
    found = set(filter(starts_a_service, packages))
    assert "util-linux" in found, "its timer for fstrim shows that the search works"
    assert not {
        name for name in found - set(HARMLESS) if query(name, "Priority") not in BASE_SYSTEM
    }


def write_programs(folder, files):
    common = {
        "bin/apt-get": FAKE_APT,
        "bin/sudo": '#!/bin/sh\nexec "$@"\n',
        "tools/dev/install-packages": (SOURCE / "tools/dev/install-packages").read_text(),
    }
    for name, text in (common | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).parent.chmod(0o755)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def test_a_server_is_unpacked_once_and_never_installed(harness, tmp_path):
    files = {
        "package/DEBIAN/control": "Package: shop-server\nVersion: 1\nArchitecture: all\n",
        "package/DEBIAN/postinst": f"#!/bin/sh\ntouch {tmp_path}/started\n",
        "package/usr/sbin/shop-server": "#!/bin/sh\necho serving\n",
        "tools/packages.txt": "[servers]\nshop-server unpack\nlibshop1\nlibshop-other vax\n",
    }
    write_programs(tmp_path, files)
    harness.run(["dpkg-deb", "--build", "package", "shop-server_1_all.deb"])

    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    for _ in range(2):
        harness.run(["tools/dev/install-packages", "servers"], env=env)
    calls = re.findall(r"\b(?:install|download) .*", (tmp_path / "apt.log").read_text())
    assert calls == ["install libshop1", "download shop-server", "install libshop1"]
    assert harness.run([".cache/ringprof/servers/usr/sbin/shop-server"]).stdout == "serving\n"
    assert not (tmp_path / "started").exists()


def test_the_newest_libcxxabi_is_unpacked_for_the_build_and_nothing_is_removed(harness, tmp_path):
    offered = " ".join(f"libc++abi-{name}" for name in ("9-dev", "31-dev", "dev", "40-dev-wasm32"))
    archive = "usr/lib/llvm-31/lib/libc++abi.a"
    files = {
        "package/DEBIAN/control": "Package: libc++abi-31-dev\nVersion: 1\nArchitecture: all\n",
        f"package/{archive}": "",
        "bin/apt-cache": f"#!/bin/sh\nprintf '%s\\n' {offered}\n",
        "bin/dpkg-query": "#!/bin/sh\n",
        "tools/packages.txt": (SOURCE / "tools/packages.txt").read_text(),
    }
    write_programs(tmp_path, files)
    harness.run(["dpkg-deb", "--build", "package", "libc++abi-31-dev_1_all.deb"])
    for _ in range(2):
        harness.run(
            ["tools/dev/install-packages", "build"], env={"PATH": f"{tmp_path}/bin:/usr/bin"}
        )

    calls = (tmp_path / "apt.log").read_text().splitlines()
    assert [call for call in calls if "libc++" in call] == ["-qq download libc++abi-31-dev"]
    assert {"--no-remove" in call for call in calls if " install " in call} == {True}
    cache = tmp_path / ".cache/ringprof/servers"
    found = harness.run([SOURCE / "exporter/symbolize/find-libcxxabi"]).stdout.splitlines()
    assert found[0] == str(cache / archive)
    assert (cache / "unpacked/libc++abi-31-dev").read_text().endswith(": libc++abi-31-dev=1\n")
