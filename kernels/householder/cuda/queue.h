#pragma once

#include <memory>

#include "kernels/householder/cuda/layout.h"
#include "kernels/householder/cuda/steps.h"

namespace ksweep::kernels::cuda {

/// A batch of matrices with its sizes.
template <typename T>
struct View {
  Matrices<T> at;
  Index batch;
  Index rows;
  Index columns;

  static View contiguous(T* data, Index batch, Index rows, Index columns) {
    return {{data, rows * columns, columns, 1}, batch, rows, columns};
  }

  /// The rows and the columns from a first up to a last.
  [[nodiscard]] View part(Index row, Index last_row, Index column, Index last_column) const {
    return {{&at(0, row, column), at.batch_stride, at.row_stride, at.column_stride},
            batch,
            last_row - row,
            last_column - column};
  }

  [[nodiscard]] View transposed() const {
    return {{at.data, at.batch_stride, at.column_stride, at.row_stride}, batch, columns, rows};
  }
};

/// What the GPU's paths need of a stream. The tests have one that runs on the host.
template <typename T>
class Queue {
 public:
  virtual ~Queue() = default;

  /// The memory may be let go as soon as its last use is in the queue.
  virtual std::shared_ptr<void> allocate_bytes(Index bytes) = 0;
  /// out = keep out + left right, where `keep` is 0 or 1.
  virtual void multiply(const View<T>& out, const View<T>& left, const View<T>& right,
                        int keep) = 0;
  virtual void launch(const Fused<T>& kernel, Direction direction) = 0;
  virtual void launch(const Step<T>& step) = 0;

  template <typename Element>
  std::shared_ptr<Element> allocate(Index count) {
    return std::static_pointer_cast<Element>(allocate_bytes(count * sizeof(Element)));
  }
};

}  // namespace ksweep::kernels::cuda
