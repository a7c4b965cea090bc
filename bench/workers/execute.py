"""Carries out jobs. Local processes and Ray's run this same code."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial, singledispatchmethod

import numpy as np
import safetensors.torch
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from bench.config.params import Blueprint, Extractor
from bench.families import FAMILIES, backbones
from bench.families.network import Builder, Network
from bench.store.records import Epoch, Latency, Timing
from bench.store.weights import with_familiarity
from bench.system import user_code
from bench.system.array_file import ArrayFile, RowSource
from bench.system.errors import UserError
from bench.training.batches import Batches, outputs
from bench.training.device import Device, gpu_fault, prepare_process
from bench.training.symmetry import kept_when_flipped
from bench.training.task import Fitted
from bench.workers import jobs
from bench.workers.extraction import Extraction
from bench.workers.pool import JobFailed
from bench.workers.shipped_latency import Shipped, time_extractor, time_head, time_whole

BRIEF_PATIENCE, IDLE_PATIENCE = 0.002, 0.1
"""Seconds of timing: beside other trials, and for a finalist."""
SECONDS_BETWEEN_REPORTS = 0.3


class Worker:
    def __init__(self, device: str, precision: str, slot: int) -> None:
        prepare_process()
        # Decayed weights and optimiser state reach the denormal range, where a CPU is many times slower.
        torch.set_flush_denormal(True)
        # NumPy's own threads would compete with the other workers.
        threadpool_limits(1, "blas")
        self._wanted = device, precision, slot
        self._latencies: dict[tuple[str, str | None], float] = {}
        self._timed: dict[Extractor, Shipped] = {}

    def run(
        self, job: jobs.Job, open_array: Callable[[ArrayFile], RowSource], report: Callable[[Epoch], None]
    ) -> object:
        """The job's result, or else the error as a value: a failure, even for want of memory, is this job's alone."""
        self._open, self._report, self._reported_at = open_array, report, time.monotonic()
        try:
            self._device.make_repeatable()
            torch.set_num_threads(job.threads)
            if job.code:
                user_code.remember(job.code)
            return self._run(job)
        except UserError as error:
            return UserError(str(error))
        except (Exception, SystemExit) as error:
            failure = JobFailed(" ".join(user_code.located(error).split())[:400])
        vars(self).pop("_extraction", None)
        # The device may be what failed.
        with suppress(Exception):
            self._device.release_memory(after_failure=True)
        return failure

    @cached_property
    def _device(self) -> Device:
        return Device.choose(*self._wanted)

    @cached_property
    def _extraction(self) -> Extraction:
        return Extraction(self._device, lambda file: self._open(file))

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
        return self._extraction.probe(job)

    @_run.register
    def _extract(self, job: jobs.ExtractFeatures) -> np.ndarray:
        return self._extraction.features(job)

    @_run.register
    def _train(self, job: jobs.Train) -> jobs.Trained:
        params, builder, device = job.blueprint.params, _builder(job.blueprint), self._device
        device.release_memory()
        latency = self._trial_latency(job) if job.time_inference else None
        torch.manual_seed(job.task.seed)
        if job.features and params.extractor:
            features, fresh = self._open(job.features), partial(self._extraction.load, job, params.extractor)
            model = builder.start_on_features(job.blueprint, features, job.task, device, fresh)
        else:
            model = builder.build(job.blueprint)
        if job.start_from:
            model.load_state_dict(safetensors.torch.load(job.start_from))
        # A head's steps are too small to repay the casts.
        inputs, device = (self._open(job.pixels), device) if job.pixels else (features, device.exact)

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
        device.place(model)
        return outputs(
            _WithTraits(model) if isinstance(model, Network) else model, Batches(inputs, job.rows, device), device
        )

    @_run.register
    def _measure(self, job: jobs.MeasureLatency) -> Latency:
        blueprint, extractor = job.blueprint, job.blueprint.params.extractor
        if extractor and (graph := self._extraction.graph(job, extractor)) and graph.anatomy:
            width = graph.anatomy.cuts[extractor.depth].features
            head = time_head(_builder(blueprint).head(blueprint, width), width, BRIEF_PATIENCE)
            if extractor not in self._timed:
                self._timed[extractor] = time_extractor(graph, extractor, blueprint.channels, IDLE_PATIENCE)
            shipped = self._timed[extractor].followed_by(head)
        else:
            network = _builder(blueprint).whole(blueprint, extractor and self._extraction.load(job, extractor))
            shipped = time_whole(network, blueprint, IDLE_PATIENCE)
        return Latency(
            milliseconds=1000 * shipped.seconds,
            device=Device.choose("cpu").name,
            runtime=shipped.runtime,
            threads=1,
            precision="float32",
            megabytes=shipped.size / 1e6,
        )

    @_run.register
    def _assemble(self, job: jobs.Assemble) -> bytes:
        weights = job.weights
        if extractor := job.blueprint.params.frozen_extractor:
            network = _builder(job.blueprint).whole(job.blueprint, self._extraction.placed(job, extractor))
            network.head.load_state_dict(safetensors.torch.load(weights))
            weights = _builder(job.blueprint).save(network)
        weights = with_familiarity(weights, job.familiarity)
        if not isinstance(job, jobs.ConvertToOnnx):
            return weights
        from bench.export.onnx_file import checked_onnx

        return checked_onnx(job.description, weights, job.examples)

    def _report_at_intervals(self, epoch: Epoch) -> None:
        if time.monotonic() - self._reported_at > SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self._report(epoch)

    def _trial_latency(self, job: jobs.Train) -> float:
        """In milliseconds. It takes a conversion, so each architecture's is remembered."""
        blueprint, builder = job.blueprint, _builder(job.blueprint)
        key = blueprint.params.architecture, blueprint.params.code_digest
        if key not in self._latencies:
            if job.features:
                width = self._open(job.features).shape[1]
                self._latencies[key] = time_head(builder.head(blueprint, width), width, BRIEF_PATIENCE).seconds
            else:
                self._latencies[key] = time_whole(builder.build(blueprint), blueprint, BRIEF_PATIENCE).seconds
        return 1000 * self._latencies[key] + job.extractor_latency_ms


class _WithTraits(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(self.network.logits_and_traits(images), dim=1)


def _builder(blueprint: Blueprint) -> Builder:
    return FAMILIES[blueprint.params.family].builder()
