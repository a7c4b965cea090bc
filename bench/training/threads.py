"""Whether several threads would really train a network faster than one."""

import copy
import time
from dataclasses import replace

import torch
from torch import nn

from bench.system.array_file import RowSource
from bench.training.device import Device
from bench.training.loop import train
from bench.training.settings import TrainingParams
from bench.training.task import Rows, Task

SECONDS_A_TRY = 0.2
BATCHES_A_TRY = 16


def quickest_threads(
    model: nn.Module, params: TrainingParams, inputs: RowSource, task: Task, device: Device, most: int
) -> int:
    """Threads wait for each other at every operation, so with another program on one core they are slower than one."""
    few = slice(BATCHES_A_TRY * params.batch_size)
    rows = Rows(task.train.rows[few], task.train.labels[few])

    def images_a_second(threads: int) -> float:
        torch.set_num_threads(threads)
        trial = copy.deepcopy(model)
        brief = replace(
            task, train=rows, validation=None, paced=False, resume=None, deadline=time.time() + SECONDS_A_TRY
        )
        outcome = train(trial, params, inputs, brief, device)
        return outcome.images_seen / outcome.seconds

    # One thread goes first, and so pays for the cold caches: the default is the more threads.
    return max((1, most), key=images_a_second)
