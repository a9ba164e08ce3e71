"""`python -m tests.arm FOLDER ARGUMENTS...` runs an Arm Python under qemu, on Debian or Ubuntu.

FOLDER gets that Python and the project's dependencies, once. Nothing is installed on the system.
"""

import os
import subprocess
import sys
from pathlib import Path

import tomllib

ROOT = Path(__file__).parents[1]
PACKAGES = "python3", "libstdc++6", "libgomp1"
TORCH = "torch==2.8.0"  # Later Arm builds need CUDA's libraries.
# A Graviton 2. It has the dot product, which LLVM does not find by itself under qemu.
QEMU = "qemu-aarch64-static", "-cpu", "neoverse-n1"


def unpack_python(folder, system):
    for name in "lists/partial", "archives/partial":
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "status").touch()
    settings = {
        "APT::Architecture": "arm64", "APT::Architectures": "arm64", "Dir::Cache": folder,
        "Dir::State": folder, "Dir::State::status": folder / "status", "APT::Sandbox::User": "root",
    }  # fmt: skip
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-d", "--no-install-recommends", *PACKAGES], check=True)
    for package in (folder / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, system], check=True)
    if not (system / "lib").exists():
        (system / "lib").symlink_to("usr/lib")


def install_dependencies(system, site):
    version = (system / "usr/bin/python3").resolve().name.removeprefix("python")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    platforms = [f"--platform=manylinux{each}_aarch64" for each in ("_2_28", "_2_27", "2014")]
    options = ["--target", site, "--python-version", version, "--only-binary=:all:", *platforms]
    wanted = [*project["dependencies"], TORCH, "pytest", "pillow"]
    pip = [sys.executable, "-m", "pip", "install", "-q", *options]
    # pip reads torch's markers for this machine, and would add CUDA.
    subprocess.run([*pip, "--no-deps", TORCH], check=True)
    others = [each for each in wanted if not each.startswith("torch")]
    subprocess.run([*pip, *others, "sympy", "networkx", "fsspec"], check=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    system, site = folder / "system", folder / "site"
    if not (folder / "done").exists():
        unpack_python(folder / "apt", system)
        install_dependencies(system, site)
        (folder / "done").touch()
    os.environ |= {"PYTHONHOME": str(system / "usr"), "PYTHONPATH": f"{ROOT}:{site}"}
    os.execvp(QEMU[0], [*QEMU, "-L", system, system / "usr/bin/python3", *sys.argv[2:]])
