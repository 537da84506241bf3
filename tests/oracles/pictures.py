"""Write the pictures' goldens with Pillow and transformers' processor, in the peers' environment:

.venv-peers/bin/python -m tests.oracles.pictures
"""

import hashlib
import io
import json
import random
from pathlib import Path

from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil, smart_resize

from tests.support import png

GOLDEN = Path(__file__).parents[1] / "goldens" / "pictures.json"
PROCESSOR = Qwen2VLImageProcessorPil(patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3, do_resize=False)
EDGES = [(1, 1), (1, 200), (7, 13), (16, 3200), (47, 9400), (240, 256), (256, 256), (272, 304), (1040, 1040)]


def resized(image):
    """Two calls, because the order of the axes within one differs between Pillow's releases."""
    height, width = smart_resize(image.height, image.width, 32, min_pixels=65_536, max_pixels=16_777_216)
    return image.resize((width, image.height), Image.BICUBIC).resize((width, height), Image.BICUBIC)


def record(picture):
    image = resized(Image.open(io.BytesIO(png.seeded(*picture))).convert("RGB"))
    patches = PROCESSOR(image)["pixel_values"].astype("<f4")
    digest = hashlib.sha256(patches.tobytes()).hexdigest()[:16]
    return {"picture": picture, "size": [image.height, image.width], "patches": digest}


if __name__ == "__main__":
    draw = random.Random(0).randint
    pictures = [*EDGES, *((draw(4, most), draw(4, most), *kind) for kind in png.KINDS for most in (90, 400, 700))]
    GOLDEN.write_text("[\n" + ",\n".join(json.dumps(record(picture)) for picture in pictures) + "\n]\n")
