#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"

/// Other values for a workload's inputs.
namespace ksweep {

/// With one tensor in all the places where `inputs` has one, so that it has one gradient.
Tensors tied(Tensors values, const Tensors& inputs);

/// At new addresses, with the same layouts.
Tensors copy_of(const Tensors& inputs);

bool are_alike(const Tensors& values, const Tensors& originals);
protocol::Places changed_places(const Tensors& values, const Tensors& originals);

/// Puts values into the tensors of `inputs` that lack them, and those at the places `always`.
/// A sparse tensor is replaced in the result.
Tensors load(const Tensors& inputs, const Tensors& values, const protocol::Places& always = {});

/// What `inputs` hold once they are given those values. Where two overlap, the later wins.
Tensors as_loaded(const Tensors& inputs, Tensors values);

/// Applies the rest of a Draw to the values that its salt gave.
Tensors vary(Tensors drawn, const Tensors& originals, const protocol::Draw& request);

std::int64_t salted(std::int64_t seed, std::int64_t salt);
/// The request with every seed changed.
protocol::Prepare salted(protocol::Prepare request, std::int64_t salt);

}  // namespace ksweep
