from Cython.Build import cythonize
from setuptools import Extension, setup

FLAGS = ["-O3", "-ffp-contract=off"]

setup(
    ext_modules=cythonize(
        Extension("ollaya._native.*", ["ollaya/_native/*.pyx"], include_dirs=["csrc"], extra_compile_args=FLAGS),
        build_dir="build/cython",
        language_level=3,
    )
)
