# Given to llama-cpp-python's build as -DCMAKE_PROJECT_llama.cpp_INCLUDE=<this file>.
# The binding forces llama.cpp's "common" library on in CMake's cache, so no -D switches it off; a plain variable does.
# Ollaya loads only libllama and libmtmd, and "common" is half of the build's time.
set(LLAMA_BUILD_COMMON OFF)
