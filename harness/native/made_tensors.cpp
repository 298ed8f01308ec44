#include "harness/native/made_tensors.h"

#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <set>

namespace ksweep::native {
namespace {

using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;

/// PyTorch's callbacks are plain functions, which can reach nothing else.
std::set<WeakStorage>& returned_storages() {
  thread_local std::set<WeakStorage> storages;
  return storages;
}

void note_outputs(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  for (const c10::IValue& output : call.outputs()) {
    if (output.isTensor() && output.toTensor().defined() && output.toTensor().is_cpu() &&
        output.toTensor().has_storage())
      returned_storages().insert(output.toTensor().storage().getWeakStorageImpl());
  }
}

}  // namespace

Tensors tensors_left_by(const std::function<void()>& action) {
  returned_storages().clear();
  {
    const at::CallbackHandle handle = at::addThreadLocalCallback(
        at::RecordFunctionCallback{nullptr, note_outputs}.needsOutputs(true));
    const auto remove = c10::make_scope_exit([handle] { at::removeCallback(handle); });
    action();
  }
  Tensors left;
  for (const WeakStorage& weak : std::exchange(returned_storages(), {})) {
    if (const auto storage = weak.lock())
      left.push_back(
          at::empty({0}, at::device(at::kCPU).dtype(at::kByte)).set_(c10::Storage{storage}));
  }
  return left;
}

}  // namespace ksweep::native
