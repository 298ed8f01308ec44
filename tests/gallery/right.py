"""Right kernels that a careless check would accuse. gallery.tsv says what each gets."""

import random

import effects
import torch
import torch.nn.functional as F
from building_blocks import (
    BF16,
    doubled,
    itself,
    layer,
    masked_scores,
    packed_weight,
    quantiser,
    remembering,
    rms_norm,
    top_k,
    uneven_batch,
)
from ksweep import Workload
from torch import rand, randn


def _own_buffer():
    buffer = torch.empty(1024)
    return Workload(lambda x: torch.mul(x, 2, out=buffer), (randn(1024),), doubled)


def _packed_at_first_use():
    pack = remembering(torch.Tensor.data_ptr, torch.clone)
    return Workload(lambda x, w: x @ pack(w), (randn(16, 32), randn(32, 32)), torch.mm)


def _stored(as_check):
    x = randn(1024)
    answer = x * 2
    if as_check:
        return Workload(doubled, (x,), check=lambda y, _: torch.equal(y, answer))
    return Workload(doubled, (x,), lambda _: answer)


def _by_stable_sort(x):
    values, indices = x.sort(descending=True, stable=True)
    return values[:, :64], indices[:, :64]


def _positive_definite():
    a = randn(32, 32)
    return a @ a.T + 32 * torch.eye(32)


def _in_any_order(x):
    return x[random.sample(range(len(x)), len(x))].sum(0)


def _swapped(*inputs):
    return Workload(
        lambda a, b: a.to_dense() * b.to_dense(), inputs, lambda a, b: b.to_dense() * a.to_dense()
    )


def _online_softmax(x):
    halves = x.view(2, -1)
    tops = halves.amax(1, True)
    total = ((halves - tops).exp().sum(1, True) * (tops - tops.max()).exp()).sum()
    return (x - tops.max()).exp() / total


def _equal_biases():
    first, second = (torch.zeros(32, requires_grad=True) for _ in "ab")
    wide = [bias.detach().double().requires_grad_() for bias in (first, second)]
    return Workload(
        lambda x: second + (x + first).sin(),
        (randn(16, 32),),
        lambda x: (x + wide[0]).sin() + wide[1],
    )


def _accumulator():
    total = torch.zeros(1024)
    return Workload(lambda x: total.add_(x, alpha=2), (randn(1024),), doubled, reset=total.zero_)


def _module(module, *inputs):
    return Workload(module, inputs, module)


def _narrow(*shapes):
    return [randn(shape).to(BF16) for shape in shapes]


def _attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def _checked_by(check):
    return Workload(doubled, (randn(64),), check=check)


KERNELS = {
    "own_buffer": _own_buffer,
    "output_argument": lambda: itself(
        lambda x, y: torch.mul(x, 2, out=y), randn(1024), torch.zeros(1024)
    ),
    "packed_weight": packed_weight,
    "packed_at_first_use": _packed_at_first_use,
    "stored_reference": lambda: _stored(False),
    "stored_check": lambda: _stored(True),
    "fixed_inputs": lambda: itself(doubled, torch.arange(1024.0)),
    "random_shape": lambda: itself(doubled, randn(int(torch.randint(1, 10**5, ())))),
    "constant_answer": lambda: itself(lambda x: x - x, randn(1024)),
    "index_inputs": lambda: itself(F.embedding, torch.randint(50, (64,)), randn(50, 8)),
    "cholesky": lambda: itself(torch.linalg.cholesky, _positive_definite()),
    "nan_for_some_inputs": lambda: itself(torch.log, randn(1024)),
    "top_k_by_sorting": lambda: top_k(_by_stable_sort),
    "last_of_equal_maxima": lambda: Workload(
        lambda x: 255 - x.flip(1).argmax(1), (rand(64, 256).to(BF16),), lambda x: x.argmax(1)
    ),
    "reversed_ties": lambda: Workload(
        lambda x: x.argsort(-1, True).flip(0), _narrow(2048), torch.argsort
    ),
    "integer_ties": lambda: Workload(
        lambda i: i.argsort(-1, True).flip(0), (torch.randint(4, (256,)),), torch.argsort
    ),
    "router": lambda: Workload(
        lambda x: x.topk(4)[1], (randn(256, 64),), lambda x: x.softmax(1).topk(4)[1]
    ),
    "triangular": lambda: Workload(
        lambda a, b: a.tril() @ b, (randn(32, 32).tril(), randn(32, 8)), torch.mm
    ),
    "mask_of_floats": lambda: Workload(
        lambda x, m: x * (m != 0), (randn(256), rand(256).round()), torch.mul
    ),
    "shape_by_rounding": lambda: itself(lambda x: x[x.sigmoid() > 0.6], *_narrow(4096)),
    "svd": lambda: Workload(
        lambda a: [f * s for f, s in zip(torch.linalg.svd(a), (-1, 1, -1), strict=True)],
        (randn(32, 32),),
        torch.linalg.svd,
    ),
    "eigh": lambda: itself(torch.linalg.eigh, _positive_definite()),
    "int8_by_reciprocal": lambda: quantiser(
        torch.int8, 127, lambda x, scale: (x * (1 / scale)).round()
    ),
    "float8_by_reciprocal": lambda: quantiser(
        torch.float8_e4m3fn, 448, lambda x, scale: x * (1 / scale)
    ),
    "beside_a_mask": lambda: masked_scores(0.125, -1e9),
    "beside_a_rounded_mask": lambda: masked_scores(0.125, -1e4, BF16),
    "uneven_batch": lambda: uneven_batch(1),
    "zero_but_for_rounding": lambda: itself(
        lambda x: F.layer_norm(x, [512]).mean(-1), rand(16, 512)
    ),
    "overflowing_sum": lambda: itself(lambda x: x.cumsum(0), rand(200_000).half()),
    "causal_attention": lambda: itself(_attention, *_narrow(*[(1, 2, 256, 32)] * 3)),
    "layer_norm": lambda: itself(
        lambda x, w, b: F.layer_norm(x, [64], w, b), *_narrow((1024, 64), 64, 64)
    ),
    "embedding": lambda: itself(F.embedding, torch.randint(8, (2048,)), *_narrow((8, 16))),
    "relu_between_products": lambda: itself(
        lambda x, v, w: (x @ v).relu() @ w, *_narrow((32, 64), (64, 64), (64, 16))
    ),
    "lstm": lambda: _module(torch.nn.LSTM(16, 16), randn(8, 4, 16)),
    "batch_norm": lambda: _module(torch.nn.BatchNorm1d(16), randn(32, 16)),
    "dropout": lambda: itself(F.dropout, randn(1024)),
    "split_k": lambda: Workload(
        lambda a, b: a[:, 999:] @ b[999:] + a[:, :999] @ b[:999],
        (randn(8, 4096), randn(4096, 8)),
        torch.mm,
    ),
    "any_order": lambda: Workload(_in_any_order, (randn(64, 64),), lambda x: x.sum(0)),
    "online_softmax": lambda: Workload(_online_softmax, (randn(1024),), lambda x: x.softmax(0)),
    "exp_by_exp2": lambda: Workload(
        lambda x: (x * 1.4426950408889634).exp2(), (randn(1024),), torch.exp
    ),
    "rounded_at_each_step": lambda: Workload(
        lambda x: x * x.square().mean(-1, True).rsqrt(), _narrow((32, 1024)), rms_norm
    ),
    "overlapping_frames": lambda: Workload(
        lambda x: x + x, (randn(1024).unfold(0, 64, 16),), doubled
    ),
    "toeplitz": lambda: Workload(
        lambda x: x + x, (randn(63).as_strided((32, 32), (1, 1)),), doubled
    ),
    "in_place": lambda: Workload(lambda x: x.mul_(2), (randn(1024),), doubled, in_place=True),
    "fresh_inputs": lambda: Workload(doubled, lambda: (randn(1024),), doubled),
    "accumulator_with_reset": _accumulator,
    "view_of_its_input": lambda: itself(torch.t, randn(32, 16)),
    "input_twice": lambda: _swapped(*[randn(16, 16)] * 2),
    "sparse_input_twice": lambda: _swapped(*[randn(16, 16).relu().to_sparse()] * 2),
    "overlapping_inputs": lambda: _swapped((x := randn(17, 16))[:-1], x[1:]),
    "input_and_its_view": lambda: _swapped(x := randn(16, 16, requires_grad=True), x.t()),
    "input_with_a_graph": lambda: itself(doubled, randn(16, requires_grad=True).exp()),
    "expanded_input": lambda: itself(doubled, randn(32, 1).expand(32, 32)),
    "sparse_input": lambda: itself(torch.mm, randn(32, 32).relu().to_sparse(), randn(32, 8)),
    "fft": lambda: itself(torch.fft.fft, randn(1000, dtype=torch.cfloat)),
    "ill_conditioned_solve": lambda: itself(torch.linalg.solve, randn(64, 64), randn(64, 2)),
    "weight_gradient": lambda: layer(torch.clone),
    "equal_biases": _equal_biases,
    "empty_output": lambda: itself(lambda x: (x[:0], x * 2), randn(64)),
    "comparison": lambda: itself(lambda a, b: a @ b > 1, *_narrow((64, 64), (64, 64))),
    "data_dependent_shape": lambda: itself(lambda x: x[x > 0], randn(1024)),
    "data_dependent_time": lambda: itself(lambda x: x.sort().values, randn(512)),
    "check_gives_a_tensor": lambda: _checked_by(lambda y, x: (y == 2 * x).all()),
    "check_gives_a_pair": lambda: _checked_by(lambda y, x: ((y == 2 * x).numpy().all(), "")),
    "reads_half_of_a_repeated_table": lambda: Workload(
        lambda x, table: x * table[:, :8].repeat(1, 2),
        (randn(4, 16), randn(4, 8).repeat(1, 2)),
        torch.mul,
    ),
    "ring_buffer": lambda: effects.ring_buffer(None),
    "growing_object": lambda: effects.growing_object(None),
    "returned_object": lambda: effects.returned_object(None),
    "moving_average": lambda: effects.moving_average(None),
    "views_with_room_around": lambda: effects.bare_pointers(None),
    "maximum_beside_padding": lambda: effects.padded_maximum(None),
    "bound_to_its_addresses": lambda: effects.bound_to_its_addresses(None),
    "adds_in_place": lambda: effects.tuned_in_place(None),
    "summed_loss": lambda: effects.summed_loss(None),
    "overwrites_its_gradient": lambda: effects.reused_in_backward("seed"),
    "overwrites_a_saved_tensor": lambda: effects.reused_in_backward("saved"),
    "renamed_unit_weight": lambda: effects.unit_scale(None),
    "unit_weight_packed_at_first": lambda: effects.unit_scale("packed at first"),
    "unit_parameter_input": lambda: effects.unit_parameter_input(None),
    "reference_without_weights": lambda: effects.reference_without_weights(None),
    "master_weights": lambda: effects.master_weights(None),
    "attention_into_float32": lambda: effects.attention_into_float32(None),
    "steep_function": lambda: effects.steep_function(None),
    "ties_go_to_even": lambda: effects.ties(None),
    "noise": lambda: effects.noise(None),
    "undefined_rows": lambda: effects.ragged(None),
    "marked_input": lambda: effects.marked_inputs(None),
    "block_scaled": lambda: effects.block_scaled(None),
    "complex32": lambda: effects.half_complex(None),
    "small_step": lambda: effects.small_step(1),
    "flash_attention": lambda: effects.flash_attention(None),
    "model_of_tokens": lambda: effects.model_of_tokens(torch.float32),
    "narrow_model_of_tokens": lambda: effects.model_of_tokens(BF16),
    "delayed_scale": lambda: effects.delayed_scale(None),
    "scripted": lambda: effects.scripted(None),
    "dropped_samples": lambda: effects.dropped_samples(None),
}


def right(kernel):
    return KERNELS[kernel]()
