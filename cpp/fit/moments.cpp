// Rows are summed as deviations from an anchor near their class's mean:
//   mean = anchor + sum / weight,   scatter = products - sum sum' / weight.
// The subtraction is harmless while the anchor is within a few deviations of the mean. The mean
// of a class's first rows nearly always is; otherwise the pass is repeated from the mean it found.
#include "moments.hpp"

#include <cmath>

#include "integers.hpp"
#include "scatter.hpp"
#include "segments.hpp"

namespace gaussbayes {
namespace {

using V = Vec<double>;
constexpr int W = kWidth<double>;

constexpr Index kAnchorRows = 16;
constexpr double kLargestCorrection = 0.875;  // Of the products: at most 3 bits cancel.
constexpr int kMostPasses = 3;

// Calls visit(class, weight, row) for the first rows of each class that have weight.
template <class Visit>
void visit_first_rows(const Sample& sample, Visit visit) {
  std::vector<Index> seen(sample.classes);
  std::vector<double> row(sample.x.cols);
  for (Index i = 0, open = sample.classes; i < sample.x.rows && open > 0; ++i) {
    const Code k = sample.codes[i];
    if (k < 0 || seen[k] == kAnchorRows || !(sample.weight(i) > 0)) continue;
    open -= ++seen[k] == kAnchorRows;
    read_rows(sample.x, i, 1, row.data());
    visit(k, sample.weight(i), row.data());
  }
}

// The mean of each class's first rows, `stride` apart. It is exact for a constant feature.
Buffer<double> find_anchors(const Sample& sample, Index stride) {
  const Index d = sample.x.cols;
  auto anchors = Buffer<double>::zeros(sample.classes * stride);
  std::vector<double> weights(sample.classes);
  visit_first_rows(sample, [&](Index k, double weight, const double* row) {
    const double share = weight / (weights[k] += weight);
    double* const anchor = &anchors[k * stride];
    for (Index j = 0; j < d; ++j) anchor[j] += share * (row[j] - anchor[j]);
  });
  return anchors;
}

// The same for the cells that are not NaN. A column that has none in those rows is anchored at 0.
Buffer<double> find_column_anchors(const Sample& sample, Index stride) {
  const Index d = sample.x.cols;
  auto anchors = Buffer<double>::zeros(sample.classes * stride);
  std::vector<double> weights(sample.classes * d);
  visit_first_rows(sample, [&](Index k, double weight, const double* row) {
    double *const anchor = &anchors[k * stride], *const total = &weights[k * d];
    for (Index j = 0; j < d; ++j) {
      if (std::isnan(row[j])) continue;
      total[j] += weight;
      anchor[j] += weight / total[j] * (row[j] - anchor[j]);
    }
  });
  return anchors;
}

// What a vector of columns adds up in one class.
struct ColumnSums {
  V weights, counts, deviations, squares;
};

// Returns the sums of each class's vectors of columns.
Buffer<ColumnSums> sum_columns(const Sample& sample, const double* anchors, Index vectors,
                               const Execution& execution) {
  const auto add = [&](Index begin, Index end, double* all) {
    RowReader rows(sample.x);
    for (Index i = begin; i < end; ++i) {
      const Index k = sample.codes[i];
      if (k < 0) continue;
      const V weight = broadcast(sample.weight(i)),
              count = broadcast(sample.weight(i) > 0 ? 1. : 0);
      const char* const row = rows(i);
      ColumnSums* const sums = reinterpret_cast<ColumnSums*>(all) + k * vectors;
      for (Index v = 0; v < vectors; ++v) {
        const V x = load<V>(row + v * kVectorBytes);
        const auto is_seen = x == x;
        const V deviation = is_seen ? x - load<V>(anchors + (k * vectors + v) * W) : V{};
        sums[v].weights += is_seen ? weight : V{};
        sums[v].counts += is_seen ? count : V{};
        sums[v].deviations += deviation * weight;
        sums[v].squares += deviation * weight * deviation;
      }
    }
  };
  Buffer<ColumnSums> totals(sample.classes * vectors);
  sum_over_rows(execution, sample.x.rows, static_cast<double>(10 + 3 * sample.x.cols),
                totals.size() * kSizeOf<ColumnSums> / kSizeOf<double>,
                reinterpret_cast<double*>(totals.data()), add);
  return totals;
}

// One pass. A task sums one group of classes over one segment of the rows.
class Pass {
 public:
  Pass(const Sample& sample, Scatter kind, const double* anchors)
      : sample_(sample),
        kind_(kind),
        anchors_(anchors),
        d_(sample.x.cols),
        stride_(ScatterBuffer::padded(d_)),
        record_(W + stride_ * (kind == Scatter::diagonal ? 2 : 1)),
        matrices_(kind == Scatter::full ? sample.classes : kind == Scatter::pooled),
        group_(group_size()),
        segments_(sample.x.rows, least_rows(), matrix_at(matrices_)),
        depth_(buffer_depth()) {}

  // Returns whether the anchors were close enough for the result to stand.
  bool run(const Execution& execution, Moments out) {
    const Index groups = ceil_div(sample_.classes, group_);
    const double cycles = cycles_per_row() * static_cast<double>(sample_.x.rows);
    parallel_for(execution, segments_.count() * groups, cycles, [&](TaskQueue& queue) {
      const Index buffers = std::min(group_, matrices_);
      auto storage = Buffer<double>::zeros(buffers * ScatterBuffer::size(d_, depth_));
      RowReader rows = groups > 1 ? RowReader(sample_.x, 1) : RowReader(sample_.x);
      for (Index task; queue.next(task);) {
        sum_task(task / groups, task % groups * group_, rows, storage.data(), queue);
      }
    });
    return finish(execution, out);
  }

 private:
  // A segment's sums: a record per class (weight, deviations, squares), then the matrices.
  Index record_at(Index k) const { return k * record_; }
  Index matrix_at(Index m) const { return record_at(sample_.classes) + m * stride_ * stride_; }

  double cycles_per_row() const {
    return static_cast<double>(10 + 2 * d_ + (matrices_ ? d_ * d_ / (4 * W) : 0));
  }

  Index least_rows() const {
    return std::max<Index>(2048, (kind_ == Scatter::full ? 1024 : 16) * sample_.classes);
  }

  // Every group scans all the codes, so only rows that cost far more than that are split up.
  Index group_size() const {
    if (kind_ != Scatter::full) return sample_.classes;
    return ceil_div(sample_.classes, std::clamp<Index>(d_ * d_ / 1024, 1, sample_.classes));
  }

  Index buffer_depth() const {
    const Index rows = sample_.x.rows / segments_.count() / std::max<Index>(matrices_, 1);
    return std::clamp<Index>(rows, 4, d_ <= 64 ? 64 : 128);
  }

  void sum_task(Index segment, Index first, RowReader& rows, double* storage, TaskQueue& queue) {
    const Index last = std::min(first + group_, sample_.classes);
    double* const sums = segments_.sums(segment);
    std::fill(sums + record_at(first), sums + record_at(last), 0.0);
    std::vector<ScatterBuffer> buffers;
    for (Index m = first; m < std::min(last, matrices_); ++m) {
      std::fill(sums + matrix_at(m), sums + matrix_at(m + 1), 0.0);
      buffers.emplace_back(d_, depth_, storage + (m - first) * ScatterBuffer::size(d_, depth_),
                           sums + matrix_at(m));
    }
    segments_.visit(segment, cycles_per_row(), queue, [&](Index begin, Index end) {
      if (sample_.weights) return add_rows<true>(begin, end, first, last, rows, sums, buffers);
      add_rows<false>(begin, end, first, last, rows, sums, buffers);
    });
    for (auto& buffer : buffers) buffer.flush();
  }

  template <bool Weighted>
  void add_rows(Index begin, Index end, Index first, Index last, RowReader& rows, double* sums,
                std::vector<ScatterBuffer>& buffers) const {
    const Index d = d_, stride = stride_;
    const bool skips_rows = group_ < sample_.classes && sample_.x.has_rows_of<double>();
    for (Index i = begin; i < end; ++i) {
      const Index k = sample_.codes[i];
      if (k < first || k >= last) continue;
      if (skips_rows) prefetch_next(i, end, first, last);
      const double weight = Weighted ? sample_.weights[i] : 1.0;
      const double root = Weighted ? std::sqrt(weight) : 1.0;
      const char* const row = rows(i);
      const double* const anchor = anchors_ + k * stride;
      double* const record = sums + record_at(k);
      record[0] += weight;
      const auto deviation_at = [&](Index j) GB_LAMBDA {
        const V deviation = load<V>(row + j * kSizeOf<double>) - load<V>(anchor + j);
        *reinterpret_cast<V*>(record + W + j) += deviation * weight;
        return deviation;
      };
      if (kind_ == Scatter::diagonal) {
        for (Index j = 0; j < d; j += W) {
          const V deviation = deviation_at(j);
          *reinterpret_cast<V*>(record + W + stride + j) += deviation * weight * deviation;
        }
      } else {
        buffers[kind_ == Scatter::full ? k - first : 0].push(
            [&](Index j) GB_LAMBDA { return deviation_at(j) * root; });
      }
    }
  }

  // Asks for the group's next row: the hardware cannot guess which one that is.
  void prefetch_next(Index i, Index end, Index first, Index last) const {
    while (++i < end && (sample_.codes[i] < first || sample_.codes[i] >= last)) continue;
    for (Index at = 0; i < end && at < d_ * kSizeOf<double>; at += kCacheLine) {
      __builtin_prefetch(sample_.x.row(i) + at);
    }
  }

  bool finish(const Execution& execution, Moments out) const {
    // Rows of sum / sqrt(weight), whose outer products are the corrections.
    auto corrections = Buffer<double>::zeros(sample_.classes * stride_);
    bool anchored = true;
    std::vector<double> record(record_);
    for (Index k = 0; k < sample_.classes; ++k) {
      segments_.total(record_at(k), record_, record.data());
      const double weight = out.weights[k] = record[0];
      const double divisor = weight > 0 ? weight : 1.0, root = std::sqrt(divisor);
      double* const correction = &corrections[k * stride_];
      for (Index j = 0; j < d_; ++j) {
        out.means[k * d_ + j] = anchors_[k * stride_ + j] + record[W + j] / divisor;
        correction[j] = record[W + j] / root;
      }
      for (Index j = 0; j < d_ && kind_ == Scatter::diagonal; ++j) {
        const double squares = record[W + stride_ + j], excess = correction[j] * correction[j];
        anchored &= !(excess > kLargestCorrection * squares);
        out.scatter[k * d_ + j] = std::max(squares - excess, 0.0);
      }
    }
    std::atomic<bool> all_anchored{anchored};
    const double cycles = 4.0 * static_cast<double>(matrix_at(matrices_) * segments_.count());
    parallel_for(execution, matrices_, cycles, [&](TaskQueue& queue) {
      const Index count = kind_ == Scatter::full ? 1 : sample_.classes;
      for (Index m; queue.next(m);) {
        if (!finish_matrix(m, &corrections[m * stride_], count, out.scatter + m * d_ * d_, queue)) {
          all_anchored = false;
        }
      }
    });
    return all_anchored;
  }

  bool finish_matrix(Index m, const double* corrections, Index count, double* out,
                     TaskQueue& queue) const {
    const Index depth = std::min<Index>(count, 128);
    auto excess = Buffer<double>::zeros(stride_ * stride_);
    auto storage = Buffer<double>::zeros(ScatterBuffer::size(d_, depth));
    ScatterBuffer buffer(d_, depth, storage.data(), excess.data());
    for (Index k = 0; k < count && queue.proceed(); ++k) {
      buffer.push([&](Index j) { return load<V>(corrections + k * stride_ + j); });
    }
    buffer.flush();
    bool anchored = true;
    for (Index i = 0; i < d_; ++i) {
      double* const row = out + i * d_;
      segments_.total(matrix_at(m) + i * stride_, i + 1, row);
      anchored &= !(excess[i * stride_ + i] > kLargestCorrection * row[i]);
      for (Index j = 0; j <= i; ++j) row[j] -= excess[i * stride_ + j];
      row[i] = std::max(row[i], 0.0);
    }
    mirror_lower_triangle(out, d_);
    return anchored;
  }

  const Sample& sample_;
  const Scatter kind_;
  const double* const anchors_;
  const Index d_, stride_, record_, matrices_, group_;
  Segments segments_;
  const Index depth_;
};

}  // namespace

void compute_moments(const Sample& sample, Scatter kind, const Execution& execution, Moments out) {
  if (kind == Scatter::pooled && compute_integer_moments(sample, execution, out)) return;
  const Index d = sample.x.cols, stride = ScatterBuffer::padded(d);
  Buffer<double> anchors = find_anchors(sample, stride);
  for (int pass = 0; pass < kMostPasses; ++pass) {
    if (Pass(sample, kind, anchors.data()).run(execution, out)) return;
    for (Index k = 0; k < sample.classes; ++k) {
      std::copy_n(out.means + k * d, d, &anchors[k * stride]);
    }
  }
}

void compute_column_moments(const Sample& sample, const Execution& execution, double* out) {
  const Index d = sample.x.cols, vectors = ceil_div(d, W), table = sample.classes * d;
  Buffer<double> anchors = find_column_anchors(sample, vectors * W);
  bool anchored = false;
  for (int pass = 0; pass < kMostPasses && !anchored; ++pass) {
    const Buffer<ColumnSums> totals = sum_columns(sample, anchors.data(), vectors, execution);
    anchored = true;
    for (Index k = 0; k < sample.classes; ++k) {
      for (Index j = 0; j < d; ++j) {
        const ColumnSums& sums = totals[k * vectors + j / W];
        const Index lane = j % W, at = k * d + j;
        const double weight = sums.weights[lane], squares = sums.squares[lane];
        const double step = sums.deviations[lane] / (weight > 0 ? weight : 1.0);
        const double excess = step * sums.deviations[lane];
        anchored &= !(excess > kLargestCorrection * squares);
        out[at] = weight;
        out[table + at] = sums.counts[lane];
        out[2 * table + at] = anchors[k * vectors * W + j] += step;
        out[3 * table + at] = std::max(squares - excess, 0.0);
      }
    }
  }
}

void sum_fourth_powers(const Sample& sample, const double* means, const double* scales,
                       const Execution& execution, double* out) {
  const Index d = sample.x.cols;
  const auto add = [&](Index begin, Index end, double* sums) {
    RowReader rows(sample.x);
    for (Index i = begin; i < end; ++i) {
      const Index k = sample.codes[i];
      if (k < 0 || !(sample.weight(i) > 0)) continue;
      const char* const row = rows(i);
      double norm = 0;
      for (Index j = 0; j < d; ++j) {
        const double x = load<double>(row + j * kSizeOf<double>);
        const double z = (x - means[k * d + j]) * scales[k * d + j];
        norm += z * z;
      }
      sums[k] += sample.weight(i) * norm * norm;
    }
  };
  sum_over_rows(execution, sample.x.rows, 4.0 * static_cast<double>(d), sample.classes, out, add);
}

}  // namespace gaussbayes
