"""How long `audit` takes on each form of labelled data, from an empty cache and again, at two sizes.

    python tests/speed/reading.py [--rows 5000 50000]

Every form holds the same drawn 64×64 JPEGs, so the folder for each class is the yardstick.
"""

import argparse
import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from measuring import PROGRAM, measure, scratch_folder
from PIL import Image

CLASSES = [f"kind{number}" for number in range(10)]
TABLES = {
    "CSV of path and label": ("labels.csv", "path,label", "images/{name}.jpg,{label}"),
    "ids and measures": ("train.csv", "id,kind,a,b,c,d", "{name},{label},0.{name}1,0.2{name}1,1.5,2.25"),
    "one-hot": ("_classes.csv", ", ".join(["filename", *CLASSES]), "images/{name}.jpg, {flags}"),
    "JSON Lines": ("metadata.jsonl", "", '{{"file_name": "images/{name}.jpg", "label": "{label}"}}'),
    "name and label": ("list.txt", "", "{name}.jpg {label}"),
    "Label Studio": ("export.csv", "choice,image", "{label},/data/upload/3/0123abcd-{name}.jpg"),
    "another computer's paths": ("labels.tsv", "path\tlabel", "C:\\line 2\\images\\{name}.jpg\t{label}"),
}


def write_forms(home: Path, rows: int) -> dict[str, Path]:
    random, forms = np.random.default_rng(0), {"a folder for each class": home / "folders"}
    photos = [home / "folders" / CLASSES[number % 10] / f"{number}.jpg" for number in range(rows)]
    for photo in photos:
        photo.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).resize((64, 64)).save(photo)
    for number, (form, (name, header, line)) in enumerate(TABLES.items()):
        (folder := home / str(number) / "images").mkdir(parents=True)
        lines = [header]
        for photo in photos:
            os.link(photo, folder / photo.name)
            flags = ", ".join(str(int(name == photo.parent.name)) for name in CLASSES)
            lines.append(line.format(name=photo.stem, label=photo.parent.name, flags=flags))
        (folder.parent / name).write_text("\n".join(lines))
        forms[form] = folder.parent
    features = {"info": {"features": {"label": {"names": CLASSES, "_type": "ClassLabel"}}}}
    columns = {"image": [{"bytes": p.read_bytes(), "path": p.name} for p in photos], "label": np.arange(rows) % 10}
    forms["Parquet"] = home / "all.parquet"
    pyarrow.parquet.write_table(
        pyarrow.table(columns, metadata={"huggingface": json.dumps(features)}), forms["Parquet"]
    )
    for form, mode in {"tar": "w", "tar.gz": "w:gz"}.items():
        forms[form] = home / f"all.{form}"
        with tarfile.open(forms[form], mode, format=tarfile.GNU_FORMAT) as archive:
            archive.add(home / "folders", "photos")
    return forms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[5000, 50_000])
    for rows in parser.parse_args().rows:
        with scratch_folder() as home:
            for form, path in write_forms(home, rows).items():
                with scratch_folder() as scratch:
                    first, again = (measure([*PROGRAM, "audit", path], scratch) for _ in range(2))
                if f"{rows:,} images in 10 classes" not in first.output:
                    raise SystemExit(first.output)
                print(f"{rows:,} rows, {form}: {first.seconds:.1f} s, and again {again.seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
