"""The native build and the man page. Everything else is in pyproject.toml."""

import json
import os
import platform
import sys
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
        name, flags = isa
        folder, flags = f"{self.build_temp}/{name}", [*FLAGS, *flags, f"-DOL_ISA={name}"]
        sources = [Path("csrc/kernels.c"), Path("csrc/kernels.h"), *Path("csrc/kernels").iterdir()]
        made = Path(self.compiler.object_filenames(["csrc/kernels.c"], output_dir=folder)[0])
        if self.force or not made.exists() or made.stat().st_mtime < max(path.stat().st_mtime for path in sources):
            self.compiler.compile(["csrc/kernels.c"], output_dir=folder, extra_postargs=flags)
        return str(made)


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
