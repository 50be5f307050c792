"""The `TrainingEngine` of a Ray Train worker: DeepSpeed around a plain network."""

import os
from argparse import Namespace

import torch
from torch import Tensor, nn

from ...model.config import TrainingSettings
from ..ray_compat import disable_deepspeed_op_compilation, intercept_zero_gradients
from .engine import TrainingEngine
from .gradient_order import OrderedGradientReducer

_BUCKET_SIZE = 1 << 24


class DeepSpeedEngine[NetworkT: nn.Module](TrainingEngine[NetworkT]):
    """Reduces the gradients over the default process group, at ZeRO stage 0, 1 or 2."""

    def __init__(self, network: NetworkT, settings: TrainingSettings, device: torch.device) -> None:
        os.environ["DS_ACCELERATOR"] = device.type  # DeepSpeed reads it on import.
        import deepspeed

        disable_deepspeed_op_compilation()
        self.rank, self.world_size = torch.distributed.get_rank(), torch.distributed.get_world_size()
        super().__init__(network, settings, device)
        # Stage 0 in bf16 would keep no fp32 weights, and small updates would be lost to rounding.
        self._zero_stage = max(settings.zero_stage, int(self.is_bf16))
        self._create_optimizer(self._parameters.values(), settings)
        self._engine = deepspeed.initialize(
            # DeepSpeed would select the GPU by LOCAL_RANK, which is not always the one that Ray assigned.
            args=Namespace(device_rank=device.index or 0),
            model=network,
            optimizer=self._optimizer,
            config={
                "train_micro_batch_size_per_gpu": 1,  # Unused: the caller scales the loss.
                "gradient_clipping": settings.clip_norm,
                "bf16": {"enabled": self.is_bf16},
                "zero_optimization": {
                    "stage": self._zero_stage,
                    "overlap_comm": True,
                    "reduce_bucket_size": _BUCKET_SIZE,
                    "allgather_bucket_size": _BUCKET_SIZE,
                },
            },
        )[0]
        self._engine.enable_backward_allreduce = False  # The gradients of unused parameters are added first.
        self._reducer = self._create_reducer()

    def _create_reducer(self) -> OrderedGradientReducer:
        if not self._zero_stage:  # Stage 0 reduces all gradients after the backward pass, in parameter order.
            return OrderedGradientReducer(self._parameters.values(), lambda _: None)
        reduce_gradient = intercept_zero_gradients(
            self._engine.optimizer, lambda parameter: reducer.mark_completed(parameter)
        )
        reducer: OrderedGradientReducer = OrderedGradientReducer(self._parameters.values(), reduce_gradient)
        return reducer

    def sum_over_ranks(self, values: list[float]) -> list[float]:
        """All-reduce `values` in fp64."""
        totals = torch.tensor(values, dtype=torch.float64, device=self.device)
        torch.distributed.all_reduce(totals)
        return totals.tolist()

    def _backpropagate_loss(self, loss: Tensor, is_last: bool) -> None:
        self._engine.set_gradient_accumulation_boundary(is_last)
        self._engine.backward(loss * self.world_size)  # DeepSpeed averages over the ranks.
        self._reducer.finish_backward()
        if self._zero_stage or self.world_size > 1:
            self._engine.allreduce_gradients()

    def _update_weights(self) -> None:
        self._engine.step()

    def _gather_weight(self, name: str) -> Tensor:
        from deepspeed.utils import safe_get_full_fp32_param

        parameter = self._parameters[name]
        return safe_get_full_fp32_param(parameter) if self._zero_stage else parameter

    def _gather_moment(self, name: str, moment_name: str) -> Tensor:
        from deepspeed.utils import safe_get_full_optimizer_state

        if self._zero_stage:
            return safe_get_full_optimizer_state(self._parameters[name], moment_name)
        return self._optimizer.state[self._parameters[name]][moment_name]

    def _set_parameter_state(self, name: str, weight: Tensor, moments: dict[str, Tensor]) -> None:
        from deepspeed.utils import safe_set_full_fp32_param, safe_set_full_optimizer_state

        parameter = self._parameters[name]
        safe_set_full_fp32_param(parameter, weight)
        for moment_name, moment in moments.items():
            if self._zero_stage:
                safe_set_full_optimizer_state(parameter, moment, moment_name)
            else:
                self._optimizer.state[parameter][moment_name].copy_(moment)
