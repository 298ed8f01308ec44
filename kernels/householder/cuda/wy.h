#pragma once

#include <utility>

#include "kernels/householder/cuda/queue.h"

namespace ksweep::kernels::cuda {

/// The WY path with few launches. The triangular solves of ../wy.h are done for all panels at once,
/// as U = V N^T. A panel then costs two products: its dots U^T C, and C - V D times those. The
/// gradient is the products of problem.h.
template <typename T>
class Wy {
 public:
  /// Columns of dV at a time. Wider blocks take fewer launches, and narrower ones skip more zeros.
  static constexpr Index default_block = 512;

  /// A `width` past what InvertLayout takes is lowered to that.
  Wy(Queue<T>& queue, const Problem<T>& problem, Index width, Index block = default_block)
      : queue_(queue),
        p_(problem),
        width_(std::min({width, p_.r, Index{InvertLayout::most_width}})),
        block_(block),
        panels_(divide_up(p_.r, width_)),
        tau_(queue.template allocate<T>(p_.b * panels_ * width_)),
        of_{p_, width_, panels_, tau_.get()} {}

  void forward() { reflect(Direction::forward, p_.q.data, p_.saved.data); }

  void backward() {
    const auto y = queue_.template allocate<T>(p_.b * p_.r * p_.r);
    const auto scaled = reflect(Direction::backward, p_.dvectors.data, y.get());
    const auto w = queue_.template allocate<T>(p_.b * p_.r * p_.r);
    const View<T> z_transposed = square(p_.saved.data).transposed();
    const View<T> dq{
        {const_cast<T*>(p_.dq.data), p_.dq.batch_stride, p_.dq.row_stride, p_.dq.column_stride},
        p_.b,
        p_.d,
        p_.r};
    for (Index j = 0; j < p_.r; j += block_) {
      const Index end = std::min(j + block_, p_.r);
      queue_.multiply(square(w.get()).part(0, end, j, end), square(y.get()).part(0, end, j, p_.r),
                      z_transposed.part(j, p_.r, j, end), 0);
    }
    queue_.launch(Mirror<T>{p_, w.get()});
    for (Index j = 0; j < p_.r; j += block_) {
      const Index end = std::min(j + block_, p_.r);
      const View<T> dv = tall(p_.dvectors.data).part(j, p_.d, j, end);
      queue_.multiply(dv, dq.part(j, p_.d, j, p_.r), z_transposed.part(j, p_.r, j, end), 0);
      queue_.multiply(dv, tall(scaled.get()).part(j, p_.d, 0, p_.r),
                      square(w.get()).part(0, p_.r, j, end), 1);
    }
    queue_.launch(Finish<T>{of_, y.get()});
  }

 private:
  View<T> tall(T* data) const { return View<T>::contiguous(data, p_.b, p_.d, p_.r); }
  View<T> square(T* data) const { return View<T>::contiguous(data, p_.b, p_.r, p_.r); }

  /// N, for each panel. It also finds tau.
  std::shared_ptr<T> invert(const T* packed, Direction direction) {
    const Index entries = p_.b * panels_ * width_ * width_;
    // Enough threads for a large GPU, in less memory than V takes.
    const Index parts =
        std::clamp<Index>(std::min((1 << 18) / entries, p_.d / (4 * width_)), 1, 256);
    const auto sums = queue_.template allocate<double>(parts * entries);
    auto inverse = queue_.template allocate<T>(entries);
    queue_.launch(GramParts<T>{of_, packed, parts, sums.get()});
    queue_.launch(SumGram<T>{of_, parts, sums.get()});
    queue_.launch(
        Inverting<T>{{p_.b * panels_, width_}, sums.get(), parts * width_ * width_, inverse.get()},
        direction);
    return inverse;
  }

  /// U, as a batch of its d x width panels.
  std::shared_ptr<T> solved_panels(Direction direction) {
    const Index count = p_.b * panels_;
    const auto packed = queue_.template allocate<T>(count * p_.d * width_);
    queue_.launch(PackPanels<T>{of_, packed.get()});
    const auto inverse = invert(packed.get(), direction);
    auto u = queue_.template allocate<T>(count * p_.d * width_);
    queue_.multiply(View<T>::contiguous(u.get(), count, p_.d, width_),
                    View<T>::contiguous(packed.get(), count, p_.d, width_),
                    View<T>::contiguous(inverse.get(), count, width_, width_).transposed(), 0);
    return u;
  }

  /// Takes E or dQ through the panels in `work`, and leaves Z or Y in `dots`. Returns -V D.
  std::shared_ptr<T> reflect(Direction direction, T* work, T* dots) {
    const auto u = solved_panels(direction);
    auto scaled = queue_.template allocate<T>(p_.b * p_.d * p_.r);
    queue_.launch(Start<T>{of_, direction, scaled.get(), work, dots});
    const View<T> all_u = View<T>::contiguous(u.get(), p_.b, panels_ * p_.d, width_);
    for (Index turn = 0; turn < panels_; ++turn) {
      const Index panel = direction == Direction::forward ? panels_ - 1 - turn : turn;
      const Index j = panel * width_;
      const Index end = std::min(j + width_, p_.r);
      queue_.multiply(square(dots).part(j, end, j, p_.r),
                      all_u.part((panel * p_.d) + j, (panel + 1) * p_.d, 0, end - j).transposed(),
                      tall(work).part(j, p_.d, j, p_.r), 0);
      // Backward is done with this panel's rows and columns.
      const Index first = direction == Direction::forward ? j : end;
      if (first == p_.r) break;
      queue_.multiply(tall(work).part(first, p_.d, first, p_.r),
                      tall(scaled.get()).part(first, p_.d, j, end),
                      square(dots).part(j, end, first, p_.r), 1);
    }
    return scaled;
  }

  Queue<T>& queue_;
  Problem<T> p_;
  Index width_;
  Index block_;
  Index panels_;
  std::shared_ptr<T> tau_;
  Panelled<T> of_;
};

}  // namespace ksweep::kernels::cuda
