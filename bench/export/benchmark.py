"""Times model.onnx on this device, with and without decoding a photo first.

pip install onnxruntime numpy pillow
python benchmark.py --csv timings.csv
"""

import argparse
import csv
import io
import json
import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

# ONNX Runtime reports usage unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from PIL import Image

# Export copies this file beside the model and preprocess.py, so it imports nothing else of the package.
if __package__:
    from bench.data.preprocess import UnreadableImage, load_pixels
else:
    from preprocess import UnreadableImage, load_pixels  # type: ignore[no-redef]

BATCH_SIZES = (1, 8)
SECONDS = 0.5
FEWEST_RUNS = 5
PROCESSOR = "CPUExecutionProvider"
LEGEND = (
    "Times are for a whole batch, after warm-up. The Decoding columns also decode and resize each photo. Memory is "
    "the peak of a process that runs only that model, with its libraries."
)

Run = Callable[[np.ndarray], object]


class Engine(NamedTuple):
    """One way to run a model."""

    device: str
    runtime: str
    precision: str
    size_mb: float
    start: Callable[[int], Run]
    """Loads the model for so many threads. It must be picklable."""


class Timing(NamedTuple):
    device: str
    runtime: str
    precision: str
    threads: int
    batch_size: int
    median_ms: float
    p95_ms: float
    images_per_second: float
    runs: int
    decoding_median_ms: float
    decoding_p95_ms: float
    decoding_images_per_second: float
    decoding_runs: int
    memory_mb: float | None
    size_mb: float
    photo: str
    """The width, height and format of the one that was decoded."""


CSV_COLUMNS = ("model", *Timing._fields)


class CannotTime(Exception):
    """The message says why."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, partial(_positive, int)
    add("--csv", type=Path, metavar="FILE", help="write the timings here too")
    add("--threads", type=count, nargs="+", metavar="N", help="thread counts (default: 1, 2, 4 and all cores)")
    add("--batch-sizes", type=count, nargs="+", default=BATCH_SIZES, metavar="N", help="(default: 1 and 8)")
    add("--seconds", type=partial(_positive, float), default=SECONDS, help="for each figure (default: %(default)s)")
    add("--photo", type=Path, metavar="FILE", help="the one to decode (default: a drawn JPEG as large as in training)")


def _positive(kind: Callable[[str], float], text: str) -> float:
    with suppress(ValueError):
        if 0 < kind(text) < float("inf"):
            return kind(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' * (kind is int)}number above 0")


def onnx_engines(file: Path, precision: str) -> list[Engine]:
    """One for each provider that is installed and computes on this machine."""
    import onnxruntime

    providers = [name for name in onnxruntime.get_available_providers() if not name.startswith("Azure")]
    return [
        Engine(
            processor_name(),
            "onnxruntime" + f" {provider.removesuffix('ExecutionProvider')}" * (provider != PROCESSOR),
            precision,
            file.stat().st_size / 1e6,
            partial(start_onnx, file, provider),
        )
        for provider in reversed(providers)
    ]


def start_onnx(file: Path, provider: str, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(file), options, providers=[provider])
    # It falls back to the processor without raising.
    if provider not in session.get_providers():
        raise CannotTime(f"{provider} does not start")
    return lambda pixels: session.run(None, {"pixels": pixels})


def processor_name() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        if platform.system() == "Darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            # A single-board computer names its board instead.
            if line.startswith(("model name", "Model")):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def time_engines(
    engines: Iterable[Engine], rule: dict[str, Any], options: argparse.Namespace, cores: int, warn: Callable[[str], Any]
) -> Iterator[Timing]:
    """`rule` is the preprocessing in model.json. `warn` is told of each setting that does not run."""
    shape = [rule["size"]] * 2 if isinstance(rule["size"], int) else rule["size"]
    decode = partial(load_pixels, shape=shape, channels=rule["channels"], brightness=rule.get("brightness"))
    photo = options.photo.read_bytes() if options.photo else _drawn_photo(rule["native_size"], rule["channels"])
    try:
        decode(io.BytesIO(photo))
    except UnreadableImage as reason:
        raise CannotTime(f"Cannot read {options.photo}: {reason}. Give --photo another.") from reason
    with Image.open(io.BytesIO(photo)) as image:
        workload = _Workload(photo, f"{image.width}x{image.height} {image.format}", decode, options.seconds)
    for engine in engines:
        for threads in sorted(set(options.threads or [min(count, cores) for count in (1, 2, 4, cores)])):
            try:
                yield from _time_apart(engine, threads, sorted(set(options.batch_sizes)), workload)
            except CannotTime as reason:
                warn(f"Not timed: {engine.runtime} in {engine.precision}, threads: {threads} ({reason})")


class _Workload(NamedTuple):
    photo: bytes
    photo_name: str
    decode: Callable[[io.BytesIO], np.ndarray]
    seconds: float


def _drawn_photo(size: Sequence[int], channels: int) -> bytes:
    """Coarse noise, which takes about as many bytes a pixel as a photo does."""
    width, height = size
    noise = np.random.default_rng(0).integers(64, 192, (height // 4 + 1, width // 4 + 1, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize((width, height)).convert("L" if channels == 1 else "RGB").save(file, "JPEG")
    return file.getvalue()


def _time_apart(engine: Engine, threads: int, batch_sizes: Sequence[int], workload: _Workload) -> Iterator[Timing]:
    """In a new process, so that the memory is this model's alone."""
    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Pipe(duplex=False)
    child = context.Process(target=_send_timings, args=(outbox, engine, threads, batch_sizes, workload), daemon=True)
    with outbox:
        child.start()
    try:
        for batch_size in batch_sizes:
            try:
                answer = inbox.recv()
            except EOFError:
                answer = "its process ended, perhaps for want of memory"
            if isinstance(answer, str):
                raise CannotTime(f"at batch size {batch_size}: {answer}")
            yield answer
    finally:
        child.kill()
        child.join()
        inbox.close()


def _send_timings(outbox: Any, engine: Engine, threads: int, batch_sizes: Sequence[int], workload: _Workload) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        run = engine.start(threads)
        # In rising order, so each peak of memory is that batch size's own.
        for batch_size in batch_sizes:
            outbox.send(_time_batches(engine, run, threads, batch_size, workload))
    except Exception as error:  # The runtimes' errors have no common base class.
        with suppress(OSError):
            outbox.send((str(error) or type(error).__name__).splitlines()[0])


def _time_batches(engine: Engine, run: Run, threads: int, batch_size: int, workload: _Workload) -> Timing:
    with ThreadPoolExecutor(threads) as pool:
        each: Any = pool.map if min(threads, batch_size) > 1 else map

        def decoded() -> np.ndarray:
            return np.stack(list(each(workload.decode, [io.BytesIO(workload.photo) for _ in range(batch_size)])))

        bare = time_calls(partial(run, decoded()), workload.seconds)
        whole = time_calls(lambda: run(decoded()), workload.seconds)
    setting = engine.device, engine.runtime, engine.precision, threads, batch_size
    rest = _peak_memory_mb(), round(engine.size_mb, 3), workload.photo_name
    return Timing._make([*setting, *_figures(bare, batch_size), *_figures(whole, batch_size), *rest])


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """The milliseconds of each, after one to warm up."""
    call()
    times: list[float] = []
    until = time.perf_counter() + seconds
    while (start := time.perf_counter()) < until or len(times) < FEWEST_RUNS:
        call()
        times.append(1000 * (time.perf_counter() - start))
    return times


def _figures(times: list[float], batch_size: int) -> tuple[float, float, float, int]:
    median, slow = np.percentile(times, [50, 95]).tolist()
    return round(median, 4), round(slow, 4), round(1000 * batch_size * len(times) / sum(times), 2), len(times)


def _peak_memory_mb() -> float | None:
    """None on Windows without psutil."""
    # Linux's getrusage starts from the peak of the parent process.
    with suppress(OSError, IndexError):
        return round(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6, 1)
    with suppress(ImportError):
        import resource

        unit = 1 if platform.system() == "Darwin" else 1024
        return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6, 1)
    with suppress(ImportError):
        import psutil

        return round(psutil.Process().memory_info().peak_wset / 1e6, 1)
    return None


def timing_cells(timing: Timing) -> dict[str, tuple[str, str]]:
    """By column, its text and a detail."""
    return {
        "Runtime": (timing.runtime, timing.precision),
        "Threads": (str(timing.threads), ""),
        "Batch": (str(timing.batch_size), ""),
        "Median": (f"{_short(timing.median_ms)} ms", f"p95 {_short(timing.p95_ms)}"),
        "Images/s": (_short(timing.images_per_second), ""),
        "Decoding": (f"{_short(timing.decoding_median_ms)} ms", f"p95 {_short(timing.decoding_p95_ms)}"),
        "Decoded/s": (_short(timing.decoding_images_per_second), ""),
        "Memory": (f"{_short(timing.memory_mb)} MB" if timing.memory_mb else "", ""),
        "Size": (f"{_short(timing.size_mb)} MB", ""),
    }


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _print_table(timings: Sequence[Timing]) -> None:
    cells = [timing_cells(timing) for timing in timings]
    rows = [list(cells[0]), *([", ".join(filter(None, cell)) for cell in row.values()] for row in cells)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"{timings[0].device}; decoding a {timings[0].photo}")
    for row in rows:
        print(*(text.rjust(width) for text, width in zip(row, widths, strict=True)), sep="  ")
    print(LEGEND)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_options(parser)
    options, folder = parser.parse_args(), Path(__file__).resolve().parent
    if options.csv and options.csv.exists():
        sys.exit(f"{options.csv} exists: give --csv another name.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        about = json.loads((folder / "model.json").read_bytes())
        engines = onnx_engines(folder / "model.onnx", "int8" if about.get("quantisation") else "float32")
        timings = list(time_engines(engines, about["preprocessing"], options, cores, partial(print, file=sys.stderr)))
        _print_table(timings or sys.exit("Nothing could be timed."))
        if options.csv:
            with options.csv.open("x", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([CSV_COLUMNS, *([folder, *timing] for timing in timings)])
    except (CannotTime, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
