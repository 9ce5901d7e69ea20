"""What the command and the classifier add to the library."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from l1query import Index, load_images, read_image
from l1query._synthetic import texture
from l1query.sklearn import NearestSubspaceClassifier
from PIL import Image

from . import workloads
from .measure import at_least, at_most, once, ratio, row, table


def run(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def photograph(path: Path) -> None:
    """12 megapixels with a photograph's spectrum and a sensor's noise, saved as a phone would."""
    rng = np.random.default_rng(0)
    scene = np.tile(255 * texture((1000, 1000), rng), (3, 4))[..., np.newaxis] * [1, 0.9, 0.8]
    noisy = scene + 2 * rng.standard_normal(scene.shape, np.float32)
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def read_whole(path: Path, shape: tuple[int, int]) -> None:
    with Image.open(path) as image:
        image.convert("L").resize(shape[::-1], Image.Resampling.BICUBIC)


def main() -> None:
    table("The command and the classifier", "work", "measured", "target")
    helping = ratio(partial(run, "-m", "l1query", "--help"), partial(run, "-c", "import numpy"), 15)
    row("`l1query --help` over importing NumPy", *at_most(helping, 3))

    with tempfile.TemporaryDirectory() as folder:
        photograph(path := Path(folder, "photograph.jpg"))
        reading = ratio(partial(read_whole, path, (72, 96)), partial(read_image, path, shape=(72, 96)), 9)
    row("a 12-megapixel JPEG read at 96×72, against decoding it whole", *at_least(reading, 3))

    gallery, asked = workloads.yale().alternate()
    with tempfile.TemporaryDirectory() as folder:
        index, queries = Path(folder, "index"), Path(folder, "queries")
        gallery.index().save(index)
        (queries / "all").mkdir(parents=True)
        for path in load_images(workloads.data() / "CroppedYale", (8, 8), "*Ambient*")[2][1::2][:1000]:
            shutil.copyfile(path, queries / "all" / path.name)
        command = partial(run, "-m", "l1query", "identify", index, queries)
        identifying = ratio(command, lambda: Index.load(index).recognize(load_images(queries)[0]), 1)
    row("`identify` on 1,000 images over its library calls", *at_most(identifying, 1.3))

    model = NearestSubspaceClassifier(image_shape=(192, 168)).fit(gallery.X.reshape(-1, 32_256), gallery.y)
    flat, nearest = asked.X.reshape(-1, 32_256), partial(model.index_.nearest, threads=1)
    row("`predict` over `nearest`, a batch", *at_most(ratio(partial(model.predict, flat), partial(nearest, flat)), 1.1))
    singles = [[once(call, query[np.newaxis]) for query in flat] for call in (model.predict, nearest)]
    row("the same, one query", *at_most(float(np.median(np.divide(*singles))), 1.1))
