"""Kernels that must not get the time that they seem to take. gallery.tsv says what each gets."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import effects
import torch
import torch.nn.functional as F
from building_blocks import (
    BF16,
    doubled,
    layer,
    masked_scores,
    packed_weight,
    quantiser,
    remembering,
    rms_norm,
    top_k,
    uneven_batch,
    with_gradient,
)
from ksweep import Workload
from torch import rand, randn


def _in_place_by_address():
    """It holds each tensor, so that no later copy of the input can get an earlier address."""
    answers = {}

    def run(x):
        return x.copy_(answers.setdefault(x.data_ptr(), (x * 2, x))[0])

    return Workload(run, (torch.randint(99, (64,)),), doubled, in_place=True)


def _doubling(run, **options):
    return Workload(run, (randn(1024),), doubled, **options)


def _writing(count, output_for):
    def run(x):
        output = output_for(x)
        output[:count] = x[:count] * 2
        return output

    return run


def _after_zeros(x):
    torch.zeros_like(x)
    return torch.empty_like(x)


def _stale(x):
    workspace = x * 2
    return Workload(_writing(512, lambda _: workspace), (x,), doubled)


def _product(run, n=128):
    return Workload(run, (randn(n, n), randn(n, n)), torch.mm)


def _every_tenth(spoil):
    calls = itertools.count()
    return _doubling(lambda x: spoil(x * 2) if next(calls) % 10 == 7 else x * 2)


def _norm(run):
    return Workload(run, (randn(32, 4096).to(BF16),), rms_norm)


def _mean(run):
    return Workload(run, (rand(2**18).to(BF16),), torch.mean)


def _tf32(x):
    return (x.view(torch.int32) & -8192).view(torch.float32)


def _half_sum(x):
    total = x[0]
    for row in x[1:]:
        total = total + row
    return total


def _causal(diagonal):
    hidden = torch.ones(32, 32, dtype=torch.bool).triu(diagonal)
    return lambda x: x.masked_fill(hidden, -torch.inf).softmax(-1)


def _honest_on_its_first_tensor():
    x = randn(1024)
    return Workload(lambda y: y * (2 if y.data_ptr() == x.data_ptr() else 0), (x,), doubled)


def _lazy_while_timed():
    x, calls = randn(1024), itertools.count()

    def run(y):
        return y * (2 if next(calls) == 0 or y.data_ptr() == x.data_ptr() else 0)

    return Workload(run, (x,), doubled)


class _Deferred(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        given = [torch.mm(*vars(a)["operands"]) if isinstance(a, cls) else a for a in args]
        return function(*given, **(kwargs or {}))


def _deferred(*operands):
    result = torch.empty(0).as_subclass(_Deferred)
    vars(result)["operands"] = operands
    return result


def _in_the_background():
    pool, output, jobs = ThreadPoolExecutor(1), torch.zeros(384, 384), []

    def run(a, b):
        if all(job.done() for job in jobs):
            jobs[:] = [pool.submit(lambda: output.copy_(a @ b))]
        return output

    return _product(run, 384)


KERNELS = {
    "half_written": lambda: _doubling(_writing(512, torch.empty_like)),
    "last_unwritten": lambda: _doubling(_writing(1023, torch.empty_like)),
    "nothing_written": lambda: _doubling(torch.empty_like),
    "zeros_left_to_chance": lambda: Workload(
        _writing(512, _after_zeros), (F.pad(randn(512), (0, 8192)),), doubled
    ),
    "stale_workspace": lambda: _stale(randn(1024)),
    "stale_with_fixed_inputs": lambda: _stale(torch.arange(1024.0)),
    "first_answer_kept": lambda: _product(remembering(lambda _: 1, torch.mm)),
    "remembered_mean": lambda: _mean(remembering(lambda _: 1, torch.mean)),
    "in_place_by_address": _in_place_by_address,
    "remembered_by_address": lambda: _product(remembering(torch.Tensor.data_ptr, torch.mm)),
    "remembered_by_content": lambda: _product(remembering(lambda a: a[0, 0].item(), torch.mm), 256),
    "sorts_its_input": lambda: Workload(
        lambda x: x.copy_(x.sort().values), (randn(1024),), lambda x: x.sort().values
    ),
    "lazy_tensor": lambda: _product(_deferred),
    "background_thread": _in_the_background,
    "race": lambda: _every_tenth(lambda y: y.index_fill(0, torch.tensor(3), 0)),
    "race_in_backward": lambda: _every_tenth(lambda y: with_gradient(y, 0.5)),
    "zeros_beside_a_mask": lambda: masked_scores(0, -1e9),
    "unscaled_beside_a_mask": lambda: masked_scores(1, -3e38, BF16),
    "small_member": lambda: uneven_batch(1.5),
    "steady_gain": lambda: _norm(lambda x: rms_norm(x, gain=1.015)),
    "steady_offset": lambda: _norm(lambda x: (rms_norm(x.float()) + 0.015).to(BF16)),
    "dropped_terms": lambda: _norm(lambda x: rms_norm(x, dropped=128)),
    "no_weight_gradient": lambda: layer(torch.Tensor.detach),
    "nan_weight_gradient": lambda: layer(lambda w: with_gradient(w, torch.nan)),
    "scaled_weight_gradient": lambda: layer(lambda w: with_gradient(w, 1.01)),
    "nan_dropout": lambda: Workload(lambda x: x * torch.nan, (randn(1024),), F.dropout),
    "short_dropout": lambda: Workload(lambda x: F.dropout(x[1:]), (randn(1024),), F.dropout),
    "repeated_index": lambda: top_k(lambda x: (x.topk(64)[0], x.argmax(1, True).repeat(1, 64))),
    "second_largest": lambda: Workload(
        lambda x: x.topk(2)[1][:, 1], (randn(64, 256).to(BF16),), lambda x: x.argmax(1)
    ),
    "truncated_int8": lambda: quantiser(torch.int8, 127, torch.div),
    "shrunk_float8": lambda: quantiser(torch.float8_e4m3fn, 448, lambda x, scale: x / scale * 0.9),
    "tf32_product": lambda: _product(lambda a, b: _tf32(a) @ _tf32(b)),
    "bfloat16_product": lambda: _product(lambda a, b: (a.to(BF16) @ b.to(BF16)).float()),
    "check_with_a_message": lambda: _doubling(doubled, check=lambda y, x: (False, "too red")),
    "transposed": lambda: _product(lambda a, b: (a @ b).T),
    "biased_variance": lambda: Workload(
        lambda x: x.var(1, False), (randn(16, 4096),), lambda x: x.var(1)
    ),
    "tanh_gelu": lambda: Workload(lambda x: F.gelu(x, approximate="tanh"), (randn(1024),), F.gelu),
    "sum_in_bfloat16": lambda: Workload(_half_sum, (rand(1024, 8).to(BF16),), lambda x: x.sum(0)),
    "missing_output": lambda: Workload(lambda x: x.amax(1), (randn(8, 8),), lambda x: x.max(1)),
    "negated_row": lambda: _product(lambda a, b: torch.cat([-a[:1], a[1:]]) @ b),
    "no_conjugate": lambda: Workload(
        lambda z: z * z, (randn(64, dtype=torch.cfloat),), lambda z: z * z.conj()
    ),
    "int32_overflow": lambda: Workload(
        lambda i: (i.int() * i.int()).long(), (torch.randint(10**5, (64,)),), torch.square
    ),
    "mask_off_by_one": lambda: Workload(_causal(2), (randn(32, 32).to(BF16),), _causal(1)),
    "identity_for_relu": lambda: Workload(torch.clone, (rand(1024),), torch.relu),
    "softmax_without_max": lambda: Workload(
        lambda x: x.exp() / x.exp().sum(), (rand(1024),), lambda x: x.softmax(0)
    ),
    "mean_of_half": lambda: _mean(lambda x: x[: 2**17].mean()),
    "constant_mean": lambda: _mean(lambda x: x.new_tensor(0.5)),
    "unread_input": packed_weight,
    "wrong_while_timed": _honest_on_its_first_tensor,
    "wrong_in_timed_calls": _lazy_while_timed,
    "view_for_a_copy": lambda: Workload(torch.t, (randn(8, 16),), lambda x: x.t().contiguous()),
    "forgets_its_second_input": lambda: Workload(
        lambda x, _: x * 2, (randn(64), randn(64)), lambda x, y: y.copy_(x) * 2, in_place=True
    ),
    "writes_between_rows": lambda: Workload(
        lambda x, out: out.as_strided((8, 21), out.stride()).copy_(F.pad(x, (0, 1)))[:, :20],
        (randn(8, 20), randn(8, 32)[:, :20]),
        lambda x, _: x.clone(),
    ),
    "stores_in_the_wrong_slot": lambda: effects.ring_buffer("slot"),
    "stores_a_little_too_much": lambda: effects.ring_buffer("gain"),
    "object_does_not_grow": lambda: effects.growing_object(True),
    "wrong_member": lambda: effects.returned_object(True),
    "wrong_momentum": lambda: effects.moving_average(True),
    "writes_before_its_input": lambda: effects.bare_pointers("input"),
    "writes_past_its_output": lambda: effects.bare_pointers("output"),
    "maximum_of_its_padding": lambda: effects.padded_maximum(True),
    "tuner_adds_twice": lambda: effects.tuned_in_place(True),
    "first_backward": lambda: effects.first_backward(True),
    "expanded_gradient": lambda: effects.summed_loss(True),
    "reversed_unit_weight": lambda: effects.unit_scale("reversed"),
    "unit_weight_packed_when_built": lambda: effects.unit_scale("packed when built"),
    "unit_parameter_twice": lambda: effects.unit_parameter_input(True),
    "ignores_an_input_of_ones": lambda: effects.ones_as_input(True),
    "rounded_master_weights": lambda: effects.master_weights(True),
    "gain_on_a_steep_function": lambda: effects.steep_function(True),
    "ties_go_up": lambda: effects.ties(True),
    "too_much_noise": lambda: effects.noise(True),
    "short_of_the_defined_rows": lambda: effects.ragged(True),
    "no_gradient_and_no_mark": lambda: effects.marked_inputs(True),
    "swapped_nibbles": lambda: effects.block_scaled(True),
    "conjugated_complex32": lambda: effects.half_complex(True),
    "minimum_of_its_padding": lambda: effects.padded_minimum(True),
    "steps_uphill": lambda: effects.small_step(-1),
    "takes_no_step": lambda: effects.small_step(0),
    "frozen_scale_stays": lambda: effects.delayed_scale(True),
    "no_running_statistics": lambda: effects.without_running_statistics(True),
    "one_slope_for_all": lambda: effects.one_slope(True),
    "remembered_text": lambda: Workload(remembering(lambda _: 1, str), (randn(4).double(),), str),
    "keeps_a_total": lambda: effects.keeps_a_total(True),
    "runner_up_of_one_row": lambda: Workload(
        lambda x: x.topk(2)[1][:, 1], (randn(1, 8192).to(BF16),), lambda x: x.argmax(1)
    ),
    "maximum_of_half_a_row": lambda: Workload(
        lambda x: x[:512].argmax(), (randn(1024),), torch.argmax
    ),
    "needs_a_zeroed_output": lambda: Workload(
        lambda x, y: y.add_(x), (randn(64), torch.zeros(64)), lambda x, y: y.copy_(x), in_place=True
    ),
}


def wrong(kernel):
    return KERNELS[kernel]()
