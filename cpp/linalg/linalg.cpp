#include "linalg.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <limits>

namespace gaussbayes {
namespace {

// Eigen works in column order, so it sees each of our matrices transposed. How it rounds can
// depend on the alignment of a result, so results are computed in its own storage and then copied.
using Transposed = Eigen::Map<Eigen::MatrixXd>;
using ConstTransposed = Eigen::Map<const Eigen::MatrixXd>;

constexpr Index kBand = 96;  // Rows or columns to a task.
constexpr double kCyclesPerProduct = 0.2;

double cycles(Index a, Index b, Index c) {
  return kCyclesPerProduct * static_cast<double>(a) * static_cast<double>(b * c);
}

// Overwrites the lower triangle with L. Eigen's LLT factors the diagonal blocks; between them a
// large matrix can be abandoned.
bool factor(Transposed matrix, TaskQueue& queue) {
  constexpr Index kBlock = 128;
  const Index d = matrix.rows();
  for (Index first = 0; first < d && queue.proceed(); first += kBlock) {
    const Index size = std::min(kBlock, d - first), rest = d - first - size;
    Eigen::Ref<Eigen::MatrixXd> corner = matrix.block(first, first, size, size);
    const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> llt(corner);
    // NaN passes Eigen's test of the pivots.
    if (llt.info() != Eigen::Success || !corner.diagonal().allFinite()) return false;
    if (rest == 0) break;
    auto below = matrix.block(first + size, first, rest, size);
    llt.matrixU().solveInPlace<Eigen::OnTheRight>(below);
    matrix.bottomRightCorner(rest, rest).selfadjointView<Eigen::Lower>().rankUpdate(below, -1.0);
  }
  return true;
}

// Rows [first, last) of the inverse of L involve only L's leading `last` rows.
void invert_band(Transposed factor, Index first, Index last, Transposed inverse) {
  Eigen::MatrixXd band = Eigen::MatrixXd::Zero(inverse.rows(), last - first);
  band.middleRows(first, last - first).setIdentity();
  factor.topLeftCorner(last, last)
      .transpose()
      .triangularView<Eigen::Upper>()
      .solveInPlace(band.topRows(last));
  inverse.middleCols(first, last - first) = band;
}

}  // namespace

void invert_cholesky(const double* matrices, Index count, Index d, const Execution& execution,
                     double* out) {
  // Threads take whole matrices when there are several, and share the bands of a single one.
  const Execution within = count == 1 ? execution : Execution{};
  const Index bands = ceil_div(d, kBand);
  parallel_for(execution, count, cycles(count * d, d, d + 64), [&](TaskQueue& queue) {
    Buffer<double> storage(d * d);
    for (Index m; queue.next(m);) {
      Transposed lower(storage.data(), d, d), inverse(out + m * d * d, d, d);
      lower.triangularView<Eigen::Lower>() = ConstTransposed(matrices + m * d * d, d, d);
      if (!factor(lower, queue)) {
        inverse.setConstant(std::numeric_limits<double>::quiet_NaN());
        continue;
      }
      parallel_for(within, bands, cycles(d, d, d) / 3, [&](TaskQueue& band_queue) {
        for (Index task; queue.proceed() && band_queue.next(task);) {
          const Index first = (bands - 1 - task) * kBand;  // The longest first.
          invert_band(lower, first, std::min(first + kBand, d), inverse);
        }
      });
    }
  });
}

void multiply(const double* left, const double* right, Index rows, Index inner, Index cols,
              const Execution& execution, double* out) {
  const ConstTransposed a(left, inner, rows), b(right, cols, inner);
  Transposed product(out, cols, rows);
  const Index row_bands = ceil_div(rows, 4 * kBand), col_bands = ceil_div(cols, 2 * kBand);
  parallel_for(execution, row_bands * col_bands, cycles(rows, inner, cols), [&](TaskQueue& queue) {
    for (Index task; queue.next(task);) {
      const Index i = task / col_bands * 4 * kBand, height = std::min(4 * kBand, rows - i);
      const Index j = task % col_bands * 2 * kBand, width = std::min(2 * kBand, cols - j);
      const Eigen::MatrixXd block = b.middleRows(j, width) * a.middleCols(i, height);
      product.block(j, i, width, height) = block;
    }
  });
}

}  // namespace gaussbayes
