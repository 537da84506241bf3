"""Asks ONNX Runtime's own CUDA provider which nodes of a graph it takes, on a machine with no GPU.

The provider is loaded against stand-ins for NVIDIA's libraries, in which memory is host memory and every other
function only reports success. A session starts on them; nothing can be computed.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

ALLOCATE = "(void **p, long n) { void *calloc(unsigned long, unsigned long); *p = calloc(1, n); return 0; }"
BODIES = dict.fromkeys(("cudaMalloc", "cudaMallocHost", "cudaHostAlloc"), ALLOCATE)
BODIES["cudaGetDeviceCount"] = "(int *n) { *n = 1; return 0; }"
BODIES["cudaGetDevice"] = "(int *n) { *n = 0; return 0; }"


def write_stand_ins(folder):
    provider = Path(find_spec("onnxruntime").origin).parent / "capi/libonnxruntime_providers_cuda.so"
    needed = subprocess.check_output(["objdump", "-p", provider], text=True)
    libraries = defaultdict(str, dict.fromkeys(re.findall(r"NEEDED\s+(libcu\S+)", needed), ""))
    for symbol in subprocess.check_output(["nm", "-Duj", provider], text=True).split():
        name, _, version = symbol.partition("@")
        if re.match("_*cu", name):
            libraries[version or "libcuda.so.1"] += f"long {name}{BODIES.get(name, '() { return 0; }')}\n"
    for library, source in libraries.items():
        (folder / "versions").write_text(f"{library} {{ global: *; }};")
        linking = f"-Wl,-soname,{library},--version-script,versions"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, linking]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)


def placement(stand_ins, graph):
    """The operator of each node, by the provider that takes it."""
    env = os.environ | {"LD_LIBRARY_PATH": str(stand_ins), "ORT_DISABLE_TELEMETRY": "1"}
    return json.loads(subprocess.check_output([sys.executable, __file__, graph], env=env))


if __name__ == "__main__":
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = ort.InferenceSession(sys.argv[1], options, ["CUDAExecutionProvider"], enable_fallback=False)
    operators = defaultdict(list)
    for part in session.get_provider_graph_assignment_info():
        operators[part.ep_name] += [node.op_type for node in part.get_nodes()]
    print(json.dumps(operators), flush=True)
    os._exit(0)  # the stand-ins have no handles to release
