// Adds the outer products of rows to the lower triangle of a matrix.
#pragma once

#include "../simd/lanes.hpp"

namespace gaussbayes {

inline void mirror_lower_triangle(double* matrix, Index d) {
  constexpr Index kBand = 8;  // A cache line of each row that is written.
  for (Index band = 0; band < d; band += kBand) {
    const Index end = std::min(band + kBand, d);
    for (Index j = 0; j < end; ++j) {
      for (Index i = std::max(band, j + 1); i < end; ++i) matrix[j * d + i] = matrix[i * d + j];
    }
  }
}

// Rows wait in a buffer, cut into strips a tile wide, so that the micro-kernel reads both of its
// operands in order and touches the matrix once per `depth` rows.
class ScatterBuffer {
 public:
  static constexpr int W = kWidth<double>;
  static constexpr Index kStrip = kTileRows<double>;

  // The matrices have this many rows and columns; those from d on hold nothing of use.
  static Index padded(Index d) { return round_up(d, std::max(W, kPanel)); }
  static Index size(Index d, Index depth) { return round_up(d, kStrip) * depth; }

  // `storage` has size(d, depth) zeros, or what an earlier buffer left.
  ScatterBuffer(Index d, Index depth, double* storage, double* matrix)
      : d_(d), depth_(depth), storage_(storage), matrix_(matrix) {}

  // Appends the row whose vector from feature j on is vector_at(j).
  template <class VectorAt>
  GB_INLINE void push(VectorAt vector_at) {
    const Index d = d_, strip_size = depth_ * kStrip;
    double* target = storage_ + rows_ * kStrip;
    for (Index j = 0; j < d; j += kStrip, target += strip_size) {
      GB_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        if (j + v * W < d) *reinterpret_cast<Vec<double>*>(target + v * W) = vector_at(j + v * W);
      }
    }
    if (++rows_ == depth_) flush();
  }

  void flush() {
    if (rows_ == 0) return;
    for (Index j = 0; j < d_; j += kStrip) {
      for (Index i = j; i < d_; i += kPanel) {
        const Index columns = std::min(i + kPanel, d_) - j;
        with_constant<kTileVectors>(ceil_div(columns, W),
                                    [&](auto vectors) GB_LAMBDA { micro_kernel<vectors>(i, j); });
      }
    }
    rows_ = 0;
  }

 private:
  const double* column(Index j) const {
    return storage_ + j / kStrip * depth_ * kStrip + j % kStrip;
  }

  template <int Vectors>
  GB_INLINE void micro_kernel(Index i, Index j) const {
    const Index stride = padded(d_);
    double* const target = matrix_ + i * stride + j;
    const double* right = column(j);
    const double* left = column(i);
    Index across[kPanel];  // From `left` to each column of the panel.
    GB_UNROLL
    for (int p = 0; p < kPanel; ++p) {
      // A panel lies within one strip wherever the strips are whole panels wide.
      across[p] = kStrip % kPanel == 0 ? p : column(std::min(i + p, d_ - 1)) - left;
      __builtin_prefetch(target + p * stride, 1);
      __builtin_prefetch(target + p * stride + Vectors * W - 1, 1);
    }
    Vec<double> sum[kPanel][Vectors] = {};
    const auto add_row = [&]() GB_LAMBDA {
      Vec<double> row[Vectors];
      GB_UNROLL
      for (int v = 0; v < Vectors; ++v) row[v] = load<Vec<double>>(right + v * W);
      GB_UNROLL
      for (int p = 0; p < kPanel; ++p) {
        GB_UNROLL
        for (int v = 0; v < Vectors; ++v)
          sum[p][v] = add_product(sum[p][v], row[v], broadcast(left[across[p]]));
      }
      left += kStrip;
      right += kStrip;
    };
    for (Index pairs = rows_ / 2; pairs > 0; --pairs) {
      add_row();
      add_row();
    }
    if (rows_ % 2) add_row();
    GB_UNROLL
    for (int p = 0; p < kPanel; ++p) {
      if (kStrip % kPanel != 0 && i + p >= d_) break;  // Such a panel can end past the padding.
      GB_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        *reinterpret_cast<Vec<double>*>(target + p * stride + v * W) += sum[p][v];
      }
    }
  }

  Index d_;
  Index depth_;
  double* storage_;
  double* matrix_;
  Index rows_ = 0;
};

}  // namespace gaussbayes
