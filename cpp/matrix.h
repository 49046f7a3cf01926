// Shapes and conventions. Vectors are rows and owned matrices are row-major.
#pragma once

#include <Eigen/Core>
#include <type_traits>

namespace varilens {

using Index = Eigen::Index;

template <class S>
using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class S>
using Row = Eigen::Array<S, 1, Eigen::Dynamic>;

constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

// A matrix in someone else's memory, with strides in elements. S is const for an input.
template <class S>
struct View {
  using Value = std::remove_const_t<S>;
  template <class Plain>
  using Like = std::conditional_t<std::is_const_v<S>, const Plain, Plain>;

  S* data = nullptr;
  Index rows = 0, cols = 0, row_stride = 0, col_stride = 1;

  S& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  View transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  View middle_rows(Index first, Index count) const {
    return {data + first * row_stride, count, cols, row_stride, col_stride};
  }
  View middle_cols(Index first, Index count) const {
    return {data + first * col_stride, rows, count, row_stride, col_stride};
  }
  operator View<const S>() const { return {data, rows, cols, row_stride, col_stride}; }

  // For Eigen's expressions; both need col_stride == 1.
  auto row(Index i) const { return Eigen::Map<Like<Row<Value>>>(data + i * row_stride, cols); }
  auto matrix() const {
    return Eigen::Map<Like<Matrix<Value>>, 0, Eigen::OuterStride<>>(
        data, rows, cols, Eigen::OuterStride<>(row_stride));
  }
};

// An input whose scalar type is deduced from another argument, so that a mutable view converts.
template <class S>
using Input = std::type_identity_t<View<const S>>;

template <class S>
View<S> view(Matrix<S>& matrix) {
  return {matrix.data(), matrix.rows(), matrix.cols(), matrix.cols()};
}

template <class S>
View<const S> view(const Matrix<S>& matrix) {
  return {matrix.data(), matrix.rows(), matrix.cols(), matrix.cols()};
}

}  // namespace varilens
