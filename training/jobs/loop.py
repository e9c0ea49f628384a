"""The training loop: seeded, resumed from its checkpoint when run again, and shared between processes by Fabric."""

import multiprocessing
import os
import pickle
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.strategies.ddp import DDPStrategy
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.files import atomic_path
from .networks import export

CHECKPOINTS = 9
WARM_UP_STEPS = 100
_VALUES_AT_ONCE = 2**21


def rise_and_fall(step: int, steps: int) -> float:
    return min((step + 1) / WARM_UP_STEPS, 1 - step / steps)


class Job(NamedTuple):
    name: str
    network: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    batch: Callable[[int, np.random.Generator], Sequence[Array]]
    """Makes a step's batch: the network's inputs, then what the loss needs."""
    held_out: Sequence[Array]
    loss: Callable[..., tuple[Tensor, Tensor]]
    """Takes the outputs and the rest of a batch, and gives the loss and an error that people can read."""
    error_unit: str
    inputs: int = 1
    rate_factor: Callable[[int, int], float] = rise_and_fall
    max_gradient: float | None = None
    write: Callable[[nn.Module, Sequence[Tensor], Path], None] = export
    """Exports the network, given example inputs and the path without its suffix."""
    report: Callable[..., str] | None = None
    """Says more about the held-out outputs than the error does."""


class Run(NamedTuple):
    out: Path
    steps: int
    seed: int = 0
    devices: int = 1
    """Processes on each machine: one a GPU, or CPU processes if there is none. Each draws a batch of its own."""
    machines: int = 1
    recipe: str = ""
    """The choices that a resumed run has to share with the one that began it."""


class Trained(NamedTuple):
    network: nn.Module
    error: float
    report: str
    """What the job says of the held-out outputs. It is empty in every process but the first."""


class _OneMachine(DDPStrategy):
    """The processes meet through a file and talk on loopback, where torch would listen on every interface."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def setup_environment(self) -> None:
        assert self.cluster_environment
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(1))
        meeting = self._folder.resolve() / f".meeting-{self.cluster_environment.main_port}"
        backend = self._get_process_group_backend()
        size = self.num_processes
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group(backend, f"file://{meeting}", rank=self.local_rank, world_size=size)
        super().setup_environment()


class _Batches(Dataset[tuple[list[Tensor], int]]):
    """Each step's batch, and a seed for its dropout."""

    def __init__(self, job: Job, seed: int, rank: int) -> None:
        self._batch = job.batch
        self._seed = seed
        self._rank = rank

    def __getitem__(self, step: int) -> tuple[list[Tensor], int]:
        rng = np.random.default_rng([self._seed, step, self._rank])
        return _tensors(self._batch(step, rng)), int(rng.integers(2**63))


def _loader(batches: _Batches, steps: range, device: torch.device, devices: int) -> DataLoader[Any]:
    """A GPU would wait for its batches, so the other cores make them. They share the job's data by a fork."""
    if device.type != "cuda" or "fork" not in multiprocessing.get_all_start_methods():
        return DataLoader(batches, None, sampler=steps)
    workers = max((os.cpu_count() or 1) // devices - 1, 1)
    return DataLoader(
        batches, None, sampler=steps, num_workers=workers, multiprocessing_context="fork", pin_memory=True
    )


def train(make_job: Callable[[], Job], run: Run) -> Trained:
    """Write the network, its checkpoint and a plot of its progress to `run.out`."""
    run.out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(run.seed)
    job = make_job()
    parts: list[nn.Module | torch.optim.Optimizer] = [job.network, *job.optimisers]
    checkpoint = run.out / f"{job.name}.checkpoint"
    saved: dict[str, Any] = {"recipe": run.recipe, "history": [], "parts": []}
    if checkpoint.exists():
        saved = read_checkpoint(checkpoint)
    elif taken := [path for path in map(checkpoint.with_suffix, (".onnx", ".ckpt")) if path.exists()]:
        raise LivemeshError(f"{taken[0]} exists, and there is no checkpoint to resume; choose another --out")
    if saved["recipe"] != run.recipe:
        raise LivemeshError(f"{checkpoint} was begun with other choices ({saved['recipe']}); choose another --out")
    fabric = _launched(run)
    network = fabric.setup_module(job.network)
    for part, state in zip(parts, saved.pop("parts"), strict=False):
        part.load_state_dict(state)
    history: list[tuple[int, float, float]] = saved["history"]
    done = history[-1][0] if history else 0
    errors = []
    device = fabric.device
    halved = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    quiet = None if fabric.is_global_zero else True
    batches = _loader(_Batches(job, run.seed, fabric.global_rank), range(done, run.steps), device, run.devices)
    for step, (tensors, seed) in enumerate(tqdm(batches, job.name, run.steps, initial=done, disable=quiet), done):
        batch = [tensor.to(device, non_blocking=True) for tensor in tensors]
        (torch.cuda if device.type == "cuda" else torch.default_generator).manual_seed(seed)
        with torch.autocast(device.type, torch.bfloat16, enabled=halved):
            outputs = _several(network.train()(*batch[: job.inputs]))
        loss, error = job.loss(*outputs, *batch[job.inputs :])
        fabric.backward(loss)
        if job.max_gradient:
            nn.utils.clip_grad_norm_(job.network.parameters(), job.max_gradient)
        for optimiser in job.optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * job.rate_factor(step, run.steps)
            optimiser.step()
            optimiser.zero_grad()
        errors.append(error.item())  # Only now is the GPU waited for.
        if not loss.isfinite():
            raise LivemeshError(
                f"the loss is not a number at step {step + 1}: training has diverged, or its data has gaps"
            )
        if (step + 1) * CHECKPOINTS // run.steps > step * CHECKPOINTS // run.steps and fabric.is_global_zero:
            history.append((step + 1, float(np.mean(errors)), _held_out(job)[0]))
            errors.clear()
            tqdm.write("step {}: {:.1f} in training, {:.1f} held out".format(*history[-1]))
            with atomic_path(checkpoint) as partial:
                torch.save(saved | {"parts": [part.state_dict() for part in parts]}, partial)
            _plot(history, job, run.out / f"{job.name}.png")
    fabric.barrier()
    final_error, report = _held_out(job)
    if fabric.is_global_zero:
        job.write(job.network.cpu(), _tensors([part[:2] for part in job.held_out[: job.inputs]]), run.out / job.name)
    return Trained(job.network, final_error, report if fabric.is_global_zero else "")


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        saved = torch.load(path, "cpu", weights_only=True)
        return {key: saved[key] for key in ("recipe", "history", "parts")}
    except (RuntimeError, pickle.UnpicklingError, EOFError, LookupError, TypeError) as error:
        raise LivemeshError(f"{path} is damaged, or not a checkpoint that `livemesh train` wrote") from error


def predict(network: nn.Module, *inputs: Array) -> list[Tensor]:
    """The outputs for any number of rows."""
    rows = max(_VALUES_AT_ONCE // inputs[0][0].size, 1)
    device = next(network.parameters()).device
    batches = ([part[start : start + rows] for part in inputs] for start in range(0, len(inputs[0]), rows))
    with torch.no_grad():
        results = [_several(network.eval()(*_tensors(batch, device))) for batch in batches]
    return [torch.cat(output).cpu() for output in zip(*results, strict=True)]


def _launched(run: Run) -> Fabric:
    """Fabric runs the command again for each further process, unless torchrun or SLURM has done so."""
    gpus = torch.cuda.device_count()
    if 0 < gpus < run.devices:
        raise LivemeshError(f"--devices is {run.devices}, but this machine has {gpus} GPUs")
    strategy = "ddp" if run.machines > 1 else _OneMachine(run.out) if run.devices > 1 else "auto"
    fabric = Fabric(
        accelerator="cuda" if gpus else "cpu", strategy=strategy, devices=run.devices, num_nodes=run.machines
    )
    fabric.launch()
    return fabric


def _several(outputs: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else outputs


def _tensors(arrays: Sequence[Array], device: torch.device | None = None) -> list[Tensor]:
    """The arrays as tensors on the device, with pictures scaled from levels to between 0 and 1."""
    return [
        torch.as_tensor(array, device=device).float().div_(255)
        if array.dtype == np.uint8
        else torch.as_tensor(array, dtype=torch.float32, device=device)
        for array in arrays
    ]


def _held_out(job: Job) -> tuple[float, str]:
    outputs = predict(job.network, *job.held_out[: job.inputs])
    with torch.no_grad():
        error = job.loss(*outputs, *_tensors(job.held_out[job.inputs :]))[1].item()
    return error, job.report(*outputs) if job.report else f"{error:.1f} {job.error_unit}"


def _plot(history: Sequence[tuple[int, float, float]], job: Job, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.add_subplot(title=job.name, xlabel="step", ylabel=f"error, {job.error_unit}")
    axes.plot([row[0] for row in history], [row[1:] for row in history], "o-", label=["in training", "held out"])
    axes.legend()
    with atomic_path(path) as partial:
        figure.savefig(partial)
