"""Carries out jobs. Local processes and Ray's run this same code."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, singledispatchmethod

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from bench.array_file import ArrayFile, RowSource
from bench.errors import UserError
from bench.models import cnn, pretrained
from bench.models.blueprint import Blueprint
from bench.models.families import build_network
from bench.models.network import Network, as_images, parameters_behind
from bench.params import Params
from bench.records import Epoch, Latency, Timing
from bench.search import jobs
from bench.search.workers.pool import JobFailed
from bench.training.batches import Batches, outputs
from bench.training.device import Device, gpu_fault, prepare_process
from bench.training.latency import median_seconds
from bench.training.loop import train
from bench.training.task import Outcome
from bench.training.threads import quickest_threads

EXTRACTORS_KEPT = 3
MOST_IMAGES_FOR_SCALING = 10_000
SECONDS_BETWEEN_REPORTS = 0.3
# Fine-tuning under an untrained head would wreck the features (Kumar et al., 2022, arXiv:2202.10054).
HEAD_WARM_UP = {"learning_rate": 0.002, "epochs": 25, "batch_size": 64, "schedule": "one_cycle"}


class Worker:
    def __init__(self, device: str, precision: str, slot: int) -> None:
        prepare_process()
        # Decayed weights and optimiser state reach the denormal range, where a CPU is many times slower.
        torch.set_flush_denormal(True)
        self._wanted = device, precision, slot
        self._extractors: dict[tuple[str, int], Network] = {}

    def run(
        self, job: jobs.Job, open_array: Callable[[ArrayFile], RowSource], report: Callable[[Epoch], None]
    ) -> object:
        """The job's result, or else the error as a value: a failure, even for want of memory, is this job's alone."""
        self._open, self._report, self._reported_at = open_array, report, time.monotonic()
        try:
            self._device.make_repeatable()
            torch.set_num_threads(job.threads)
            return self._run(job)
        except UserError as error:
            return UserError(str(error))
        except Exception as error:
            failure = JobFailed(" ".join(f"{type(error).__name__}: {error}".split())[:300])
        self._extractors.clear()
        # The device may be what failed.
        with suppress(Exception):
            self._device.release_memory(after_failure=True)
        return failure

    @cached_property
    def _device(self) -> Device:
        return Device.choose(*self._wanted)

    @singledispatchmethod
    def _run(self, job: jobs.Job) -> object:
        raise NotImplementedError(type(job).__name__)

    @_run.register
    def _describe(self, job: jobs.DescribeHardware) -> jobs.Hardware:
        device = self._device
        gpus = {"cpu": 0, "mps": 1}.get(device.where.type, torch.cuda.device_count())
        fault = gpu_fault() if self._wanted[0] == "auto" and device.where.type != "cuda" else None
        return jobs.Hardware(
            kind=device.where.type, name=device.name, precision=device.precision, gpus=gpus, gpu_fault=fault
        )

    @_run.register
    def _locate(self, job: jobs.LocateBackbone) -> jobs.HubFile | None:
        found = pretrained.hub_file(job.name)
        return found and jobs.HubFile(*found)

    @_run.register
    def _probe(self, job: jobs.ProbeBackbone) -> jobs.Probe:
        extractor, device = self._extractor(job, job.name, job.image_size), self._device
        batch = _blank(job.image_size, 3, 6 if device.where.type == "cpu" else 64)
        with FlopCounterMode(display=False) as counter:
            features = extractor(device.lay_out(batch[:1].to(device.where)))
        return jobs.Probe(
            image_size=job.image_size,
            features=features.shape[1],
            parameters=parameters_behind(features),
            flops=counter.get_total_flops(),
            seconds=median_seconds(extractor, batch, device, patience=0.03, runs=1) / len(batch),
            exact_seconds=median_seconds(extractor, batch, device.exact, patience=0.03, runs=1) / len(batch),
            latency_seconds=median_seconds(extractor, batch[:1], device.exact, patience=0.02, runs=1),
            licence=pretrained.licence(job.name),
        )

    @_run.register
    def _extract(self, job: jobs.ExtractFeatures) -> np.ndarray:
        pixels = self._open(job.pixels)
        device = self._device.exact if job.exact else self._device
        return outputs(self._extractor(job, job.name, pixels.shape[1]), Batches(pixels, job.rows, device), device)

    @_run.register
    def _train(self, job: jobs.Train) -> jobs.Trained:
        params, device, task = job.blueprint.params, self._device, job.task
        device.release_memory()
        torch.manual_seed(task.seed)
        model: nn.Module
        if job.features is None:
            model = cnn.build(job.blueprint)
            if job.start_from:
                model.load_state_dict(safetensors.torch.load(job.start_from))
        else:
            features = self._open(job.features)
            model = head = pretrained.build_head(job.blueprint, features.shape[1])
            some = task.train.rows[:: math.ceil(len(task.train.rows) / MOST_IMAGES_FOR_SCALING)]
            pretrained.fit_scaling(head, torch.from_numpy(features[some]))
            if params.fine_tune:
                warm_up = replace(task, validation=None, paced=False, loss_bars={})
                train(head, Params.model_validate(params.model_dump() | HEAD_WARM_UP), features, warm_up, device.exact)
                model = pretrained.build_extractor(params.backbone, params.image_size, self._checkpoint(job))
                model.head = head
        if job.pixels is None:
            # A head's steps are too small to repay the casts.
            inputs, device, example = features, device.exact, torch.zeros(1, features.shape[1])
        else:
            inputs, example = self._open(job.pixels), _blank(params.image_size, job.blueprint.channels)

        latency = None
        if job.time_inference:
            latency = 1000 * median_seconds(device.place(model), example, device.exact, patience=0.002)
        if latency and latency > job.max_latency_ms:
            outcome = Outcome(state="pruned", error=f"It takes {latency:.2f} ms an image, above --max-latency-ms.")
        else:
            if job.threads > 1 and task.deadline < math.inf:
                torch.set_num_threads(quickest_threads(model, params, inputs, task, device, job.threads))
            outcome = train(model, params, inputs, task, device, self._report_at_intervals)
        timing = Timing(
            device=device.name,
            precision=device.precision,
            threads=torch.get_num_threads(),
            train_seconds=outcome.seconds,
            images_per_second=outcome.images_seen / max(outcome.seconds, 1e-9),
            peak_memory_mb=outcome.peak_memory_mb,
            busy_latency_ms=latency,
        )
        loss = outcome.scores.loss if outcome.scores else -math.inf
        kept = outcome.state == "complete" and loss < job.keep_weights_below
        return jobs.Trained(outcome, timing, _serialise(model) if kept else None)

    @_run.register
    def _predict(self, job: jobs.Predict) -> np.ndarray:
        inputs, device = self._open(job.inputs), self._device.exact
        frozen = job.blueprint.params.uses_frozen_features
        model = pretrained.build_head(job.blueprint, inputs.shape[1]) if frozen else build_network(job.blueprint)
        model.load_state_dict(safetensors.torch.load(job.weights))
        return outputs(device.place(model), Batches(inputs, job.rows, device), device)

    @_run.register
    def _measure(self, job: jobs.MeasureLatency) -> Latency:
        device = self._device.exact
        image = _blank(job.blueprint.params.image_size, job.blueprint.channels)
        seconds = median_seconds(device.place(self._untrained(job, job.blueprint)), image, device, patience=0.06)
        return Latency(
            milliseconds=1000 * seconds,
            device=device.name,
            runtime=f"torch {torch.__version__}",
            threads=job.threads,
            precision=device.precision,
        )

    @_run.register
    def _assemble(self, job: jobs.Assemble) -> bytes:
        return self._whole_weights(job)

    def _whole_weights(self, job: jobs.Assemble) -> bytes:
        if not job.blueprint.params.uses_frozen_features:
            return job.weights
        network = self._untrained(job, job.blueprint)
        network.head.load_state_dict(safetensors.torch.load(job.weights))
        return _serialise(network)

    @_run.register
    def _convert(self, job: jobs.ConvertToOnnx) -> bytes:
        from bench.export.onnx_file import checked_onnx

        return checked_onnx(job.description, self._whole_weights(job), job.examples)

    def _report_at_intervals(self, epoch: Epoch) -> None:
        if time.monotonic() - self._reported_at > SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self._report(epoch)

    def _untrained(self, job: jobs.Job, blueprint: Blueprint) -> Network:
        params = blueprint.params
        if params.family == "cnn":
            return cnn.build(blueprint)
        return pretrained.with_head(self._extractor(job, params.backbone, params.image_size), blueprint)

    def _extractor(self, job: jobs.Job, name: str, size: int) -> Network:
        extractor = self._extractors.pop((name, size), None)
        if extractor is None:
            extractor = self._device.place(pretrained.build_extractor(name, size, self._checkpoint(job)))
        self._extractors = dict([*self._extractors.items(), ((name, size), extractor)][-EXTRACTORS_KEPT:])
        return extractor

    def _checkpoint(self, job: jobs.Job) -> dict[str, Tensor]:
        assert job.backbone
        return safetensors.torch.load(self._open(job.backbone)[:].tobytes())


def _blank(size: int, channels: int, count: int = 1) -> Tensor:
    return as_images(torch.full((count, size, size, channels), 128, dtype=torch.uint8))


def _serialise(model: nn.Module) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in model.state_dict().items()})
