"""The interface through which a `Trainer` updates a network, and its implementation for a single process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from ...model.config import TrainingSettings
from ...model.device import supports_bf16

ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")


class TrainingEngine[NetworkT: nn.Module](ABC):
    """Optimizes a network with AdamW. Every rank must call each method.

    Its state is in fp32, and depends on neither the world size nor the implementation.
    """

    rank = 0
    world_size = 1

    def __init__(self, network: NetworkT, settings: TrainingSettings, device: torch.device) -> None:
        self.network, self.device = network.to(device), device
        self.is_bf16 = settings.precision == "bf16"
        if settings.precision == "auto":
            # The ranks can have different GPU types, so bf16 is selected only if all of them support it.
            supports_precision = device.type == "cuda" and supports_bf16(device)
            self.is_bf16 = self.sum_over_ranks([supports_precision]) == [self.world_size]
        self._parameters = {
            name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad
        }

    @abstractmethod
    def sum_over_ranks(self, values: list[float]) -> list[float]:
        """Return the elementwise sum of the `values` of all ranks."""

    @abstractmethod
    def _backpropagate_loss(self, loss: Tensor, is_last: bool) -> None:
        """Accumulate the gradients of `loss`. After the step's last, every parameter has the sum of all ranks."""

    @abstractmethod
    def _update_weights(self) -> None:
        """Clip the gradients, run the optimizer and clear the gradients."""

    @abstractmethod
    def _gather_weight(self, name: str) -> Tensor:
        """Return the full fp32 value of the parameter `name`."""

    @abstractmethod
    def _gather_moment(self, name: str, moment_name: str) -> Tensor:
        """Return one of `ADAM_MOMENTS` of the parameter `name`, in full."""

    @abstractmethod
    def _set_parameter_state(self, name: str, weight: Tensor, moments: dict[str, Tensor]) -> None:
        """Set the fp32 value and the `ADAM_MOMENTS` of the parameter `name`."""

    def _create_optimizer(self, parameters: Iterable[Tensor], settings: TrainingSettings) -> None:
        self._optimizer = torch.optim.AdamW(parameters, weight_decay=settings.weight_decay, fused=True)

    def run_step(self, loss_functions: Sequence[Callable[[], Tensor | None]], learning_rate: float) -> Tensor:
        """Update the weights on one global batch, and return this rank's term of its loss, a scalar on the device.

        Args:
            loss_functions: One for each micro-batch, and as many on every rank. Each returns its scalar term of
                the loss, or None if it has no example. Its activations are freed before the next is called.
            learning_rate: The rate of this step.
        """
        local_loss = torch.zeros((), device=self.device)
        for loss_number, compute_loss in enumerate(loss_functions, 1):
            loss = compute_loss()
            if loss is None:  # The other ranks wait for this one's gradients.
                loss = 0 * next(iter(self._parameters.values())).sum()
            self._backpropagate_loss(loss, is_last=loss_number == len(loss_functions))
            local_loss += loss.detach()
        for parameter_group in self._optimizer.param_groups:
            parameter_group["lr"] = learning_rate
        self._update_weights()
        return local_loss

    def gather_weights(self) -> dict[str, Tensor]:
        """Return a CPU copy of each trainable parameter, in fp32."""
        return {name: self._gather_weight(name).detach().to("cpu", copy=True) for name in self._parameters}

    def gather_moments(self) -> dict[str, Tensor]:
        """Return Adam's moments on the CPU, keyed by `{parameter name}.{moment name}`."""
        return {
            f"{name}.{moment_name}": self._gather_moment(name, moment_name).cpu()
            for name in self._parameters
            for moment_name in ADAM_MOMENTS
        }

    def restore_state(self, weights: dict[str, Tensor], moments: dict[str, Tensor], step_count: int) -> None:
        """Load the results of `gather_weights` and `gather_moments`, from any engine."""
        self.run_step([lambda: None], learning_rate=0)  # Adam allocates its state in the first step.
        self.network.load_state_dict(weights, strict=False)
        for name in self._parameters:
            parameter_moments = {key: moments[f"{name}.{key}"].to(self.device) for key in ADAM_MOMENTS}
            self._set_parameter_state(name, weights[name].to(self.device), parameter_moments)
        for parameter_state in self._optimizer.state.values():
            parameter_state["step"].fill_(step_count)


class LocalEngine[NetworkT: nn.Module](TrainingEngine[NetworkT]):
    """Takes the steps of DeepSpeed on one worker, with no process group and without importing DeepSpeed."""

    def __init__(self, network: NetworkT, settings: TrainingSettings, device: torch.device) -> None:
        super().__init__(network, settings, device)
        self._clip_norm = settings.clip_norm
        self._master_weights: dict[str, Tensor] = dict(self._parameters)
        if self.is_bf16:
            for parameter in network.parameters():  # Buffers stay in fp32, as they do in DeepSpeed.
                parameter.data = parameter.data.bfloat16()
            # Small updates of bf16 weights would be lost to rounding.
            self._master_weights = {name: value.detach().float() for name, value in self._parameters.items()}
        self._create_optimizer(self._master_weights.values(), settings)

    def sum_over_ranks(self, values: list[float]) -> list[float]:
        """Return `values`: this process is the only rank."""
        return values

    def _backpropagate_loss(self, loss: Tensor, is_last: bool) -> None:
        loss.backward()

    @torch.no_grad()
    def _update_weights(self) -> None:
        parameters, master_weights = list(self._parameters.values()), list(self._master_weights.values())
        for parameter, master_weight in zip(parameters, master_weights):
            gradient, parameter.grad = parameter.grad, None
            master_weight.grad = torch.zeros_like(master_weight) if gradient is None else gradient.float()
        if self._clip_norm:
            nn.utils.clip_grad_norm_(master_weights, self._clip_norm)
        self._optimizer.step()
        self._optimizer.zero_grad()
        if self.is_bf16:
            for parameter, master_weight in zip(parameters, master_weights):
                parameter.copy_(master_weight)

    def _gather_weight(self, name: str) -> Tensor:
        return self._master_weights[name]

    def _gather_moment(self, name: str, moment_name: str) -> Tensor:
        return self._optimizer.state[self._master_weights[name]][moment_name]

    @torch.no_grad()
    def _set_parameter_state(self, name: str, weight: Tensor, moments: dict[str, Tensor]) -> None:
        self._master_weights[name].copy_(weight)
        self._optimizer.state[self._master_weights[name]].update(moments)
