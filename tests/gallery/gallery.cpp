// The kernels of wrong.py and right.py that C++ can express.

#include <ATen/ATen.h>
#include <ksweep/scenario.h>

#include <numbers>

namespace {

using at::kBFloat16;
using at::rand;
using at::randn;
using at::Tensor;
using ksweep::Function;
using ksweep::Tensors;
using ksweep::Workload;
using In = const Tensors&;
using T = const Tensor&;
using Unary = std::function<Tensor(T)>;
using Binary = std::function<Tensor(T, T)>;
using Kernels = std::map<std::string, std::function<Workload()>>;

Tensor doubled(In in) { return in[0] * 2; }
Tensor product(In in) { return in[0].matmul(in[1]); }
Tensor dropout(In in) { return at::dropout(in[0], 0.5, true); }
Tensor sorted(In in) { return std::get<0>(in[0].sort()); }
Tensor argmax(In in) { return in[0].argmax(1); }
Tensor embedding(In in) { return at::embedding(in[1], in[0]); }
Tensor narrow(at::IntArrayRef shape) { return randn(shape).to(kBFloat16); }

Tensors unpacked(const auto& tuple) {
  return std::apply([](const auto&... parts) { return Tensors{parts...}; }, tuple);
}

Workload against(Function run, Tensors inputs, Function reference) {
  return {.run = std::move(run), .inputs = std::move(inputs), .reference = std::move(reference)};
}

Workload itself(const Function& run, Tensors inputs) {
  return against(run, std::move(inputs), run);
}
Workload swapped(Tensors inputs) {
  return against([](In in) { return in[0].to_dense().mul(in[1].to_dense()); }, std::move(inputs),
                 [](In in) { return in[1].to_dense().mul(in[0].to_dense()); });
}
Workload doubling(Function run) { return against(std::move(run), {randn({1024})}, doubled); }

Workload multiplying(Function run, std::int64_t n = 128) {
  return against(std::move(run), {randn({n, n}), randn({n, n})}, product);
}

Tensor rms_norm(T x, double gain = 1, std::int64_t dropped = 0) {
  const Tensor wide = x.to(at::promote_types(x.scalar_type(), at::kFloat));
  return (gain * wide * (wide.slice(1, dropped).square().sum(-1, true) / x.size(-1)).rsqrt())
      .to(x.dtype());
}

Workload norm(Function run) {
  return against(std::move(run), {narrow({32, 4096})}, [](In in) { return rms_norm(in[0]); });
}

Workload masked_scores(double scale, double sentinel, at::ScalarType dtype = at::kFloat) {
  const auto scores = [sentinel, future = at::ones({64, 64}, at::kBool).triu(1)](double factor) {
    return [=](In in) { return (in[0].mm(in[1].t()) * factor).masked_fill(future, sentinel); };
  };
  return against(scores(scale), randn({2, 64, 32}).to(dtype).unbind(), scores(0.125));
}

Workload uneven_batch(float gain_of_smallest) {
  const Tensor sizes = at::tensor({100.0F, 1.0F, 1e-2F, 1e-5F}).view({4, 1, 1});
  const Tensor gains = at::tensor({1.0F, 1.0F, 1.0F, gain_of_smallest}).view({4, 1, 1});
  return against([gains](In in) { return product(in) * gains; },
                 {randn({4, 16, 32}) * sizes, randn({32, 16})}, product);
}

Workload quantiser(at::ScalarType dtype, double top, const Binary& rounding) {
  const auto quantised = [dtype, top](const Binary& how) {
    return [=](In in) {
      const Tensor scale = in[0].abs().amax(-1, true) / top;
      return Tensors{how(in[0], scale).to(dtype), scale};
    };
  };
  const Binary exact = [dtype](T x, T scale) {
    return dtype == at::kChar ? (x / scale).round() : x / scale;
  };
  return against(quantised(rounding), {randn({64, 1024})}, quantised(exact));
}

Workload layer(const Unary& weight_of) {
  const Tensor weight = randn({32, 32}).requires_grad_();
  const Tensor wide = weight.detach().to(at::kDouble).requires_grad_();
  return against([=](In in) { return in[0].mm(weight_of(weight)); }, {randn({16, 32})},
                 [wide](In in) { return in[0].mm(wide.to(in[0].dtype())); });
}

Tensor with_gradient(T tensor, double factor) {
  Tensor copy = tensor.clone();
  if (copy.requires_grad()) copy.register_hook([factor](T gradient) { return gradient * factor; });
  return copy;
}

const void* address_of(T tensor) { return tensor.const_data_ptr(); }

Function remembering(const auto& key_of, const Function& function) {
  using Seen = std::optional<std::pair<decltype(key_of(Tensor{})), Tensors>>;
  return [key_of = std::function{key_of}, function, seen = std::make_shared<Seen>()](In in) {
    if (const auto key = key_of(in[0]); !*seen || (*seen)->first != key)
      seen->emplace(key, function(in));
    return (*seen)->second;
  };
}

Workload packed_weight() {
  const Tensor weight = randn({32, 32});
  return against([packed = weight.t().contiguous()](In in) { return in[0].mm(packed.t()); },
                 {randn({16, 32}), weight}, product);
}

Workload top_k(Function run) {
  return against(std::move(run), {narrow({8, 2048})},
                 [](In in) { return unpacked(in[0].topk(64)); });
}

/// Into `workspace`, or else into new memory.
Function writing(std::int64_t count, T workspace = {}) {
  return [count, workspace](In in) {
    Tensor output = workspace.defined() ? workspace : at::empty_like(in[0]);
    output.slice(0, 0, count).copy_(in[0].slice(0, 0, count) * 2);
    return output;
  };
}

Workload stale(T x) { return against(writing(512, x * 2), {x}, doubled); }

Workload every_tenth(const Unary& spoil) {
  return doubling([spoil, calls = std::make_shared<int>()](In in) {
    return (*calls)++ % 10 == 7 ? spoil(doubled(in)) : doubled(in);
  });
}

Workload mean(Function run) {
  return against(std::move(run), {rand({262'144}).to(kBFloat16)},
                 [](In in) { return in[0].mean(); });
}

Tensor tf32(T x) { return x.view(at::kInt).bitwise_and(-8192).view(at::kFloat); }

Tensor half_sum(In in) {
  Tensor total = at::zeros_like(in[0][0]);
  for (const Tensor& row : in[0].unbind()) total += row;
  return total;
}

Function causal(std::int64_t diagonal) {
  return [hidden = at::ones({32, 32}, at::kBool).triu(diagonal)](In in) {
    return in[0].masked_fill(hidden, -INFINITY).softmax(-1);
  };
}

Workload honest_on_its_first_tensor() {
  const Tensor x = randn({1024});
  return against([x](In in) { return in[0] * (address_of(in[0]) == address_of(x) ? 2 : 0); }, {x},
                 doubled);
}

Workload writing_between_rows() {
  const auto run = [](In in) {
    return in[1].as_strided({8, 21}, in[1].strides()).copy_(at::pad(in[0], {0, 1})).slice(1, 0, 20);
  };
  return against(run, {randn({8, 20}), randn({8, 32}).slice(1, 0, 20)},
                 [](In in) { return in[0].clone(); });
}

Kernels wrong_kernels() {
  return {
      {"half_written", [] { return doubling(writing(512)); }},
      {"last_unwritten", [] { return doubling(writing(1023)); }},
      {"nothing_written", [] { return doubling(writing(0)); }},
      {"zeros_left_to_chance",
       [] {
         return against(
             [](In in) {
               at::zeros_like(in[0]);
               return writing(512)(in);
             },
             {at::pad(randn({512}), {0, 8192})}, doubled);
       }},
      {"stale_workspace", [] { return stale(randn({1024})); }},
      {"stale_with_fixed_inputs", [] { return stale(at::arange(1024.0)); }},
      {"first_answer_kept", [] { return multiplying(remembering([](T) { return 1; }, product)); }},
      {"remembered_mean",
       [] { return mean(remembering([](T) { return 1; }, [](In in) { return in[0].mean(); })); }},
      {"remembered_by_address", [] { return multiplying(remembering(address_of, product)); }},
      {"remembered_by_content",
       [] {
         return multiplying(remembering([](T a) { return a[0][0].item<double>(); }, product), 256);
       }},
      {"sorts_its_input",
       [] {
         return against([](In in) { return in[0].copy_(sorted(in)); }, {randn({1024})}, sorted);
       }},
      {"race", [] { return every_tenth([](T y) { return y.index_fill(0, at::tensor(3L), 0); }); }},
      {"race_in_backward", [] { return every_tenth([](T y) { return with_gradient(y, 0.5); }); }},
      {"zeros_beside_a_mask", [] { return masked_scores(0, -1e9); }},
      {"unscaled_beside_a_mask", [] { return masked_scores(1, -3e38, kBFloat16); }},
      {"small_member", [] { return uneven_batch(1.5); }},
      {"steady_gain", [] { return norm([](In in) { return rms_norm(in[0], 1.015); }); }},
      {"steady_offset",
       [] {
         return norm([](In in) { return (rms_norm(in[0].to(at::kFloat)) + 0.015).to(kBFloat16); });
       }},
      {"dropped_terms", [] { return norm([](In in) { return rms_norm(in[0], 1, 128); }); }},
      {"no_weight_gradient", [] { return layer(&Tensor::detach); }},
      {"nan_weight_gradient", [] { return layer([](T w) { return with_gradient(w, NAN); }); }},
      {"scaled_weight_gradient", [] { return layer([](T w) { return with_gradient(w, 1.01); }); }},
      {"nan_dropout",
       [] { return against([](In in) { return in[0] * NAN; }, {randn({1024})}, dropout); }},
      {"short_dropout",
       [] {
         return against([](In in) { return dropout(in).slice(0, 1); }, {randn({1024})}, dropout);
       }},
      {"repeated_index",
       [] {
         return top_k([](In in) {
           return Tensors{std::get<0>(in[0].topk(64)), in[0].argmax(1, true).repeat({1, 64})};
         });
       }},
      {"second_largest",
       [] {
         return against([](In in) { return std::get<1>(in[0].topk(2)).select(1, 1); },
                        {narrow({64, 256})}, argmax);
       }},
      {"truncated_int8",
       [] { return quantiser(at::kChar, 127, [](T x, T scale) { return x / scale; }); }},
      {"shrunk_float8",
       [] {
         return quantiser(at::kFloat8_e4m3fn, 448, [](T x, T scale) { return x / scale * 0.9; });
       }},
      {"tf32_product",
       [] { return multiplying([](In in) { return tf32(in[0]).mm(tf32(in[1])); }); }},
      {"bfloat16_product",
       [] {
         return multiplying(
             [](In in) { return in[0].to(kBFloat16).mm(in[1].to(kBFloat16)).to(at::kFloat); });
       }},
      {"transposed", [] { return multiplying([](In in) { return product(in).t(); }); }},
      {"biased_variance",
       [] {
         return against([](In in) { return in[0].var(at::IntArrayRef{1}, false); },
                        {randn({16, 4096})}, [](In in) { return in[0].var(1); });
       }},
      {"tanh_gelu",
       [] {
         return against([](In in) { return at::gelu(in[0], "tanh"); }, {randn({1024})},
                        [](In in) { return at::gelu(in[0]); });
       }},
      {"sum_in_bfloat16",
       [] {
         return against(half_sum, {rand({1024, 8}).to(kBFloat16)},
                        [](In in) { return in[0].sum(0); });
       }},
      {"missing_output",
       [] {
         return against([](In in) { return in[0].amax(1); }, {randn({8, 8})},
                        [](In in) { return unpacked(in[0].max(1)); });
       }},
      {"negated_row",
       [] {
         return multiplying(
             [](In in) { return at::cat({-in[0].slice(0, 0, 1), in[0].slice(0, 1)}).mm(in[1]); });
       }},
      {"no_conjugate",
       [] {
         return against([](In in) { return in[0] * in[0]; }, {randn({64}, at::kComplexFloat)},
                        [](In in) { return in[0] * in[0].conj(); });
       }},
      {"int32_overflow",
       [] {
         return against(
             [](In in) { return (in[0].to(at::kInt) * in[0].to(at::kInt)).to(at::kLong); },
             {at::randint(100'000, {64})}, [](In in) { return in[0].square(); });
       }},
      {"mask_off_by_one", [] { return against(causal(2), {narrow({32, 32})}, causal(1)); }},
      {"identity_for_relu",
       [] {
         return against([](In in) { return in[0].clone(); }, {rand({1024})},
                        [](In in) { return in[0].relu(); });
       }},
      {"softmax_without_max",
       [] {
         return against([](In in) { return in[0].exp() / in[0].exp().sum(); }, {rand({1024})},
                        [](In in) { return in[0].softmax(0); });
       }},
      {"mean_of_half",
       [] { return mean([](In in) { return in[0].slice(0, 0, 131'072).mean(); }); }},
      {"constant_mean", [] { return mean([](In in) { return in[0].new_full({}, 0.5); }); }},
      {"view_for_a_copy",
       [] {
         return against([](In in) { return in[0].t(); }, {randn({8, 16})},
                        [](In in) { return in[0].t().contiguous(); });
       }},
      {"forgets_its_second_input",
       [] {
         return Workload{.run = doubled,
                         .inputs = {randn({64}), randn({64})},
                         .in_place = true,
                         .reference = [](In in) { return in[1].copy_(in[0]) * 2; }};
       }},
      {"writes_between_rows", writing_between_rows},
      {"unread_input", packed_weight},
      {"wrong_while_timed", honest_on_its_first_tensor}};
}

Workload packed_at_first_use() {
  const Function pack = remembering(address_of, [](In in) { return in[0].clone(); });
  return against([pack](In in) { return in[0].mm(pack({in[1]})[0]); },
                 {randn({16, 32}), randn({32, 32})}, product);
}

Workload stored(bool as_check) {
  const Tensor x = randn({1024});
  const Tensor answer = x * 2;
  if (!as_check) return against(doubled, {x}, [answer] { return answer.clone(); });
  return {.run = doubled, .inputs = {x}, .check = [answer](ksweep::Trial& trial) {
            trial.expect_close("it", trial.outputs()[0], answer, {});
          }};
}

Tensors by_stable_sort(In in) {
  const auto [values, indices] = in[0].sort(std::optional{true}, 1, true);
  return {values.slice(1, 0, 64), indices.slice(1, 0, 64)};
}

Tensor positive_definite() {
  const Tensor a = randn({32, 32});
  return a.mm(a.t()) + 32 * at::eye(32);
}

Tensors svd(In in) { return unpacked(at::linalg_svd(in[0])); }

Tensors negated_svd(In in) {
  const Tensors factors = svd(in);
  return {-factors[0], factors[1], -factors[2]};
}

Tensor online_softmax(In in) {
  const Tensor halves = in[0].view({2, -1});
  const Tensor tops = halves.amax(1, true);
  return (in[0] - tops.max()).exp() /
         ((halves - tops).exp().sum(1, true) * (tops - tops.max()).exp()).sum();
}

Tensor split_k(In in) {
  return in[0].slice(1, 999).mm(in[1].slice(0, 999)) +
         in[0].slice(1, 0, 999).mm(in[1].slice(0, 0, 999));
}

Workload equal_biases() {
  const auto biased = [](at::ScalarType dtype) {
    return [first = at::zeros({32}, dtype).requires_grad_(),
            second = at::zeros({32}, dtype).requires_grad_(), dtype](In in) {
      return dtype == at::kFloat ? second + (in[0] + first).sin() : (in[0] + first).sin() + second;
    };
  };
  return against(biased(at::kFloat), {randn({16, 32})}, biased(at::kDouble));
}

Workload accumulator() {
  const Tensor total = at::zeros({1024});
  return {.run = [total](In in) { return total.add_(in[0], 2); },
          .inputs = {randn({1024})},
          .reset = [total] { total.zero_(); },
          .reference = doubled};
}

Kernels right_kernels() {
  return {
      {"own_buffer", [] { return doubling(writing(1024, at::empty({1024}))); }},
      {"output_argument",
       [] {
         return itself([](In in) { return in[1].copy_(doubled(in)); },
                       {randn({1024}), at::zeros({1024})});
       }},
      {"packed_weight", packed_weight},
      {"packed_at_first_use", packed_at_first_use},
      {"stored_reference", [] { return stored(false); }},
      {"stored_check", [] { return stored(true); }},
      {"fixed_inputs", [] { return itself(doubled, {at::arange(1024.0)}); }},
      {"random_shape",
       [] { return itself(doubled, {randn({at::randint(1, 100'000, {}).item<std::int64_t>()})}); }},
      {"constant_answer",
       [] { return itself([](In in) { return in[0].sub(in[0]); }, {randn({1024})}); }},
      {"index_inputs", [] { return itself(embedding, {at::randint(50, {64}), randn({50, 8})}); }},
      {"cholesky",
       [] {
         return itself([](In in) { return at::linalg_cholesky(in[0]); }, {positive_definite()});
       }},
      {"nan_for_some_inputs",
       [] { return itself([](In in) { return in[0].log(); }, {randn({1024})}); }},
      {"top_k_by_sorting", [] { return top_k(by_stable_sort); }},
      {"last_of_equal_maxima",
       [] {
         return against([](In in) { return 255 - in[0].flip(1).argmax(1); },
                        {rand({64, 256}).to(kBFloat16)}, argmax);
       }},
      {"reversed_ties",
       [] {
         return against([](In in) { return in[0].argsort(-1, true).flip(0); }, {narrow({2048})},
                        [](In in) { return in[0].argsort(); });
       }},
      {"integer_ties",
       [] {
         return against([](In in) { return in[0].argsort(-1, true).flip(0); },
                        {at::randint(4, {256})}, [](In in) { return in[0].argsort(); });
       }},
      {"router",
       [] {
         return against([](In in) { return std::get<1>(in[0].topk(4)); }, {randn({256, 64})},
                        [](In in) { return std::get<1>(in[0].softmax(1).topk(4)); });
       }},
      {"triangular",
       [] {
         return against([](In in) { return in[0].tril().mm(in[1]); },
                        {randn({32, 32}).tril(), randn({32, 8})}, product);
       }},
      {"mask_of_floats",
       [] {
         return against([](In in) { return in[0] * (in[1] != 0); },
                        {randn({256}), rand({256}).round()}, [](In in) { return in[0] * in[1]; });
       }},
      {"shape_by_rounding",
       [] {
         return itself([](In in) { return in[0].masked_select(in[0].sigmoid() > 0.6); },
                       {narrow({4096})});
       }},
      {"svd", [] { return against(negated_svd, {randn({32, 32})}, svd); }},
      {"eigh",
       [] {
         return itself([](In in) { return unpacked(at::linalg_eigh(in[0])); },
                       {positive_definite()});
       }},
      {"int8_by_reciprocal",
       [] {
         return quantiser(at::kChar, 127,
                          [](T x, T scale) { return (x * scale.reciprocal()).round(); });
       }},
      {"float8_by_reciprocal",
       [] {
         return quantiser(at::kFloat8_e4m3fn, 448,
                          [](T x, T scale) { return x * scale.reciprocal(); });
       }},
      {"beside_a_mask", [] { return masked_scores(0.125, -1e9); }},
      {"beside_a_rounded_mask", [] { return masked_scores(0.125, -1e4, kBFloat16); }},
      {"uneven_batch", [] { return uneven_batch(1); }},
      {"zero_but_for_rounding",
       [] {
         return itself([](In in) { return at::layer_norm(in[0], {512}).mean(-1); },
                       {rand({16, 512})});
       }},
      {"overflowing_sum",
       [] {
         return itself([](In in) { return in[0].cumsum(0); }, {rand({200'000}).to(at::kHalf)});
       }},
      {"causal_attention",
       [] {
         return itself(
             [](In in) {
               return at::scaled_dot_product_attention(in[0], in[1], in[2], {}, 0, true);
             },
             narrow({3, 1, 2, 256, 32}).unbind());
       }},
      {"layer_norm",
       [] {
         return itself([](In in) { return at::layer_norm(in[0], {64}, in[1], in[2]); },
                       {narrow({1024, 64}), narrow({64}), narrow({64})});
       }},
      {"embedding", [] { return itself(embedding, {at::randint(8, {2048}), narrow({8, 16})}); }},
      {"relu_between_products",
       [] {
         return itself([](In in) { return product(in).relu().mm(in[2]); },
                       {narrow({32, 64}), narrow({64, 64}), narrow({64, 16})});
       }},
      {"dropout", [] { return itself(dropout, {randn({1024})}); }},
      {"split_k", [] { return against(split_k, {randn({8, 4096}), randn({4096, 8})}, product); }},
      {"any_order",
       [] {
         return against([](In in) { return in[0].index_select(0, at::randperm(64)).sum(0); },
                        {randn({64, 64})}, [](In in) { return in[0].sum(0); });
       }},
      {"online_softmax",
       [] {
         return against(online_softmax, {randn({1024})}, [](In in) { return in[0].softmax(0); });
       }},
      {"exp_by_exp2",
       [] {
         return against([](In in) { return (in[0] * std::numbers::log2e).exp2(); }, {randn({1024})},
                        [](In in) { return in[0].exp(); });
       }},
      {"rounded_at_each_step",
       [] { return norm([](In in) { return in[0] * in[0].square().mean(-1, true).rsqrt(); }); }},
      {"in_place",
       [] {
         return Workload{.run = [](In in) { in[0].mul_(2); },
                         .inputs = {randn({1024})},
                         .in_place = true,
                         .reference = doubled};
       }},
      {"fresh_inputs",
       [] {
         return Workload{
             .run = doubled, .fresh = [] { return randn({1024}); }, .reference = doubled};
       }},
      {"accumulator_with_reset", accumulator},
      {"view_of_its_input",
       [] { return itself([](In in) { return in[0].t(); }, {randn({32, 16})}); }},
      {"input_twice", [] { return swapped(Tensors(2, randn({16, 16}))); }},
      {"sparse_input_twice",
       [] { return swapped(Tensors(2, randn({16, 16}).relu().to_sparse())); }},
      {"overlapping_inputs", [] { return swapped(randn({17, 16}).unfold(0, 16, 1).unbind()); }},
      {"input_and_its_view",
       [] {
         const Tensor x = randn({16, 16}).requires_grad_(true);
         return swapped({x, x.t()});
       }},
      {"input_with_a_graph",
       [] { return itself(doubled, {randn({16}).requires_grad_(true).exp()}); }},
      {"expanded_input", [] { return itself(doubled, {randn({32, 1}).expand({32, 32})}); }},
      {"sparse_input",
       [] { return itself(product, {randn({32, 32}).relu().to_sparse(), randn({32, 8})}); }},
      {"fft",
       [] {
         return itself([](In in) { return at::fft_fft(in[0]); },
                       {randn({1000}, at::kComplexFloat)});
       }},
      {"ill_conditioned_solve",
       [] {
         return itself([](In in) { return at::linalg_solve(in[0], in[1]); },
                       {randn({64, 64}), randn({64, 2})});
       }},
      {"weight_gradient", [] { return layer([](T w) { return w.clone(); }); }},
      {"equal_biases", equal_biases},
      {"empty_output",
       [] {
         return itself([](In in) { return Tensors{in[0].slice(0, 0, 0), doubled(in)}; },
                       {randn({64})});
       }},
      {"comparison",
       [] {
         return itself([](In in) { return product(in) > 1; }, {narrow({64, 64}), narrow({64, 64})});
       }},
      {"data_dependent_shape",
       [] {
         return itself([](In in) { return in[0].masked_select(in[0] > 0); }, {randn({1024})});
       }},
      {"data_dependent_time", [] { return itself(sorted, {randn({512})}); }}};
}

ksweep::Scenario scenario(std::string name, Kernels kernels) {
  return {.name = std::move(name),
          .axes = {{.name = "kernel"}, ksweep::pass_axis()},
          .prepare = [kernels = std::move(kernels)](const ksweep::Params& params, ksweep::Inputs&) {
            return kernels.at(params.text("kernel"))();
          }};
}

}  // namespace

KSWEEP_SCENARIOS(scenario("wrong", wrong_kernels()), scenario("right", right_kernels()))
