"""The native build and the man page. Everything else is in pyproject.toml."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build_manpages import build_manpages, get_build_py_cmd, get_install_cmd
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Fused multiply-adds are spelled out where they are wanted: the results must not depend on the optimiser.
FLAGS = [os.environ.get("OLLAYA_OPTIMIZE", "-O3"), "-ffp-contract=off", "-fno-math-errno"]
MACHINE = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
if sys.platform == "darwin":  # the kernels are built for one architecture, also by a universal Python
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
sys.path.insert(0, str(Path(__file__).parent))  # the man page is made from ollaya.cli.parser


class BuildNative(build_ext):
    """Links one build of csrc/kernels.c per instruction set into the `kernels` module."""

    def build_extension(self, extension):
        if extension.name.endswith(".kernels"):
            extension.depends += [str(path) for path in Path("csrc").rglob("*") if path.is_file()]
            isas = json.loads(Path("csrc/isas.json").read_text())
            with ThreadPoolExecutor() as pool:
                extension.extra_objects = list(
                    pool.map(self.build_kernels, (isas["any"] | isas.get(MACHINE, {})).items())
                )
        super().build_extension(extension)

    def build_kernels(self, isa):
        name, build = isa
        folder, flags = f"{self.build_temp}/{name}", [*FLAGS, *build["flags"], f"-DOL_ISA={name}"]
        flags.append("-g1")  # Python's -g, which tracks variables through the unrolled loops, slows the build
        sources = [Path("csrc/kernels.c"), Path("csrc/kernels.h"), *Path("csrc/kernels").iterdir()]
        made = Path(self.compiler.object_filenames(["csrc/kernels.c"], output_dir=folder)[0])
        if self.force or not made.exists() or made.stat().st_mtime < max(path.stat().st_mtime for path in sources):
            if "needs" in build and not self.assembles(build["needs"]):
                self.warn(f"the {name} kernels are left out: they need binutils 2.36 or Clang 12")
                flags.append("-DOL_LEFT_OUT")
            self.compiler.compile(["csrc/kernels.c"], output_dir=folder, extra_postargs=flags)
        return str(made)

    def assembles(self, instruction):
        with tempfile.TemporaryDirectory() as folder:
            command = [*self.compiler.compiler_so, "-c", "-x", "c", "-", "-o", f"{folder}/probe.o"]
            return not subprocess.run(
                command, input=f'__asm__("{instruction}");'.encode(), capture_output=True
            ).returncode


setup(
    cmdclass={
        "build_ext": BuildNative,
        "build_manpages": build_manpages,
        "build_py": get_build_py_cmd(),
        "install": get_install_cmd(),
    },
    ext_modules=cythonize(
        Extension("ollaya._native.*", ["ollaya/_native/*.pyx"], include_dirs=["csrc"], extra_compile_args=FLAGS),
        build_dir="build/cython",
        language_level=3,
    ),
)
