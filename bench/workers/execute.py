"""Carries out jobs. Local processes and Ray's run this same code."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial, singledispatchmethod

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from bench.config.params import Blueprint, Extractor, Shape
from bench.families import FAMILIES, backbones
from bench.families.network import Builder, Network, parameters_behind
from bench.store.records import Epoch, Latency, Timing
from bench.system.array_file import ArrayFile, RowSource
from bench.system.errors import UserError
from bench.training.batches import Batches, as_images, outputs
from bench.training.device import Device, gpu_fault, prepare_process
from bench.training.latency import median_seconds
from bench.training.symmetry import kept_when_flipped
from bench.training.task import Fitted
from bench.workers import jobs
from bench.workers.pool import JobFailed

EXTRACTORS_KEPT = 3
SECONDS_BETWEEN_REPORTS = 0.3


class Worker:
    def __init__(self, device: str, precision: str, slot: int) -> None:
        prepare_process()
        # Decayed weights and optimiser state reach the denormal range, where a CPU is many times slower.
        torch.set_flush_denormal(True)
        self._wanted = device, precision, slot
        self._extractors: dict[Extractor, Network] = {}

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
        found = backbones.hub_file(job.name)
        return found and jobs.HubFile(*found)

    @_run.register
    def _probe(self, job: jobs.ProbeBackbone) -> jobs.Probe:
        # It imports Triton.
        from torch.utils.flop_counter import FlopCounterMode

        extractor, device = self._extractor(job, job.extractor), self._device
        batch = _blank(job.extractor.shape, 3, 6 if device.where.type == "cpu" else 64)
        with FlopCounterMode(display=False) as counter:
            features = extractor(device.lay_out(batch[:1].to(device.where)))
        return jobs.Probe(
            shape=job.extractor.shape,
            features=features.shape[1],
            parameters=parameters_behind(features),
            flops=counter.get_total_flops(),
            seconds=median_seconds(extractor, batch, device, patience=0.03, runs=1) / len(batch),
            exact_seconds=median_seconds(extractor, batch, device.exact, patience=0.03, runs=1) / len(batch),
            latency_seconds=median_seconds(extractor, batch[:1], device.exact, patience=0.02, runs=1),
            licence=backbones.licence(job.extractor.backbone),
        )

    @_run.register
    def _extract(self, job: jobs.ExtractFeatures) -> np.ndarray:
        device = self._device.exact if job.exact else self._device
        return outputs(self._extractor(job, job.extractor), Batches(self._open(job.pixels), job.rows, device), device)

    @_run.register
    def _train(self, job: jobs.Train) -> jobs.Trained:
        params, builder, device = job.blueprint.params, _builder(job.blueprint), self._device
        device.release_memory()
        torch.manual_seed(job.task.seed)
        if job.features and params.extractor:
            features, fresh = self._open(job.features), partial(self._load, job, params.extractor)
            model = builder.start_on_features(job.blueprint, features, job.task, device, fresh)
        else:
            model = builder.build(job.blueprint)
        if job.start_from:
            model.load_state_dict(safetensors.torch.load(job.start_from))
        if job.pixels is None:
            # A head's steps are too small to repay the casts.
            inputs, device, example = features, device.exact, torch.zeros(1, features.shape[1])
        else:
            inputs, example = self._open(job.pixels), _blank(params.shape, job.blueprint.channels)

        latency = None
        if job.time_inference:
            latency = 1000 * median_seconds(device.place(model), example, device.exact, patience=0.002)
        if latency and latency > job.max_latency_ms:
            outcome = Fitted(state="pruned", error=f"It takes {latency:.2f} ms an image, above --max-latency-ms.")
        else:
            outcome = builder.fit(model, params, inputs, job.task, device, self._report_at_intervals)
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
        flipped = {}
        if job.tries_flips and outcome.logits is not None:
            flipped = kept_when_flipped(model, outcome.logits, inputs, job.task, device)
        return jobs.Trained(outcome, timing, builder.save(model) if kept else None, flipped)

    @_run.register
    def _predict(self, job: jobs.Predict) -> np.ndarray:
        inputs, device, builder = self._open(job.inputs), self._device.exact, _builder(job.blueprint)
        if job.blueprint.params.frozen_extractor:
            model: nn.Module = builder.head(job.blueprint, inputs.shape[1])
        else:
            extractor = job.blueprint.params.extractor
            model = builder.whole(job.blueprint, extractor and backbones.build_extractor(extractor))
        model.load_state_dict(safetensors.torch.load(job.weights))
        return outputs(device.place(model), Batches(inputs, job.rows, device), device)

    @_run.register
    def _measure(self, job: jobs.MeasureLatency) -> Latency:
        device, image = self._device.exact, _blank(job.blueprint.params.shape, job.blueprint.channels)
        seconds = median_seconds(device.place(self._untrained(job, job.blueprint)), image, device, patience=0.06)
        setting = {"device": device.name, "runtime": f"torch {torch.__version__}", "precision": device.precision}
        return Latency(milliseconds=1000 * seconds, threads=job.threads, megabytes=None, **setting)

    @_run.register
    def _assemble(self, job: jobs.Assemble) -> bytes:
        weights = job.weights
        if job.blueprint.params.frozen_extractor:
            network = self._untrained(job, job.blueprint)
            network.head.load_state_dict(safetensors.torch.load(weights))
            weights = _builder(job.blueprint).save(network)
        if not isinstance(job, jobs.ConvertToOnnx):
            return weights
        from bench.export.onnx_file import checked_onnx

        return checked_onnx(job.description, weights, job.examples)

    def _report_at_intervals(self, epoch: Epoch) -> None:
        if time.monotonic() - self._reported_at > SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self._report(epoch)

    def _untrained(self, job: jobs.Job, blueprint: Blueprint) -> Network:
        extractor = blueprint.params.extractor
        return _builder(blueprint).whole(blueprint, extractor and self._extractor(job, extractor))

    def _extractor(self, job: jobs.Job, extractor: Extractor) -> Network:
        network = self._extractors.pop(extractor, None) or self._device.place(self._load(job, extractor))
        self._extractors = dict([*self._extractors.items(), (extractor, network)][-EXTRACTORS_KEPT:])
        return network

    def _load(self, job: jobs.Job, extractor: Extractor) -> Network:
        assert job.backbone
        return backbones.build_extractor(extractor, safetensors.torch.load(self._open(job.backbone)[:].tobytes()))


def _builder(blueprint: Blueprint) -> Builder:
    return FAMILIES[blueprint.params.family].builder()


def _blank(shape: Shape, channels: int, count: int = 1) -> Tensor:
    return as_images(torch.full((count, *shape, channels), 128, dtype=torch.uint8))
