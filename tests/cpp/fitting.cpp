// Moments, counts and the Cholesky inverse against plain loops.
#include "../../cpp/fit/counts.hpp"
#include "../../cpp/fit/integers.hpp"
#include "../../cpp/linalg/linalg.hpp"
#include "../../cpp/simd/integers.hpp"
#include "check.hpp"

namespace gaussbayes::checks {
namespace {

constexpr Index kClasses = 3;

template <class S>
void check_moments(Index n, Index d, bool by_column) {
  const Numbers rows = random_numbers(n * d);
  Numbers weights = random_numbers(n), totals(kClasses), means(kClasses * d);
  Numbers full(kClasses * d * d), pooled(d * d), diagonal(kClasses * d), sums(kClasses * d);
  std::vector<Code> codes(n);
  for (Index i = 0; i < n; ++i) {
    totals[codes[i] = Code(i % kClasses)] += weights[i] = std::abs(weights[i]) + 0.5;
    for (Index j = 0; j < d; ++j) sums[codes[i] * d + j] += weights[i] * rows[i * d + j];
  }
  for (Index at = 0; at < kClasses * d; ++at) means[at] = sums[at] / totals[at / d];
  for (Index i = 0; i < n; ++i) {
    const double *x = &rows[i * d], *mean = &means[codes[i] * d];
    for (Index a = 0; a < d; ++a) {
      for (Index b = 0; b < d; ++b) {
        const double product = weights[i] * (x[a] - mean[a]) * (x[b] - mean[b]);
        full[(codes[i] * d + a) * d + b] += product;
        pooled[a * d + b] += product;
        if (a == b) diagonal[codes[i] * d + a] += product;
      }
    }
  }

  const auto expect_all = [](const Numbers& found, const Numbers& expected, const char* what) {
    for (std::size_t i = 0; i < found.size(); ++i) expect_near(found[i], expected[i], 1e-10, what);
  };
  const Stored<S> x(rows, n, d, by_column);
  const Sample sample{x.matrix, codes.data(), weights.data(), kClasses};
  for (const auto& [kind, expected] :
       {std::pair{Scatter::full, full}, {Scatter::pooled, pooled}, {Scatter::diagonal, diagonal}}) {
    Numbers found_totals(kClasses), found_means(kClasses * d), scatter(expected.size());
    compute_moments(sample, kind, {3}, {found_totals.data(), found_means.data(), scatter.data()});
    expect_all(found_totals, totals, "class weights");
    expect_all(found_means, means, "means");
    expect_all(scatter, expected, "scatter");
  }
  // Each row is followed by one of gaps, which changes nothing.
  Numbers gappy(2 * n * d, std::nan("")), twice(2 * n, 1), found(4 * kClasses * d);
  std::vector<Code> both(2 * n);
  for (Index i = 0; i < n; ++i) {
    std::copy_n(&rows[i * d], d, &gappy[2 * i * d]);
    twice[2 * i] = weights[i];
    both[2 * i] = codes[i];
  }
  const Stored<S> with_gaps(gappy, 2 * n, d, by_column);
  compute_column_moments({with_gaps.matrix, both.data(), twice.data(), kClasses}, {3},
                         found.data());
  for (Index at = 0, table = kClasses * d; at < table; ++at) {
    expect_near(found[at], totals[at / d], 1e-10, "column weights");
    expect(found[table + at] == double(ceil_div(n - at / d, kClasses)), "column counts");
    expect_near(found[2 * table + at], means[at], 1e-10, "column means");
    expect_near(found[3 * table + at], diagonal[at], 1e-10, "column scatter");
  }
  Numbers found_sums(kClasses * d);
  sum_by_class(sample, std::nan(""), {3}, found_sums.data());
  expect_all(found_sums, sums, "sums by class");
}

// Cells at both ends of a range, and rows that are left out, against the float64 pass.
template <class S>
void check_integer_moments(Number number, double low, double high, Index n, Index d) {
  Numbers rows = random_numbers(n * d);
  for (double& cell : rows) cell = cell < 0 ? low : high;
  std::vector<Code> codes(n);
  for (Index i = 0; i < n; ++i) codes[i] = Code(i % (kClasses + 1)) - 1;
  Stored<S> x(rows, n, d, d % 2);
  x.matrix.first_column.dtype = {number};
  const Stored<double> wide(rows, n, d, false);
  Numbers found(kClasses * (1 + d) + d * d), expected = found;
  const auto within = [&](Numbers& all) {
    return Moments{all.data(), &all[kClasses], &all[kClasses * (1 + d)]};
  };
  const bool ran =
      compute_integer_moments({x.matrix, codes.data(), nullptr, kClasses}, {3}, within(found));
  expect(ran == kMultipliesIntegers, "integer moments are taken");
  compute_moments({wide.matrix, codes.data(), nullptr, kClasses}, Scatter::pooled, {3},
                  within(expected));
  for (Index at = 0; ran && at < Index(found.size()); ++at) {
    const double size = at < kClasses * (1 + d) ? high : expected.back();
    expect(std::abs(found[at] - expected[at]) < 1e-12 * size, "integer moments");
  }
}

// A S A' is the identity.
void check_cholesky(Index count, Index d) {
  Numbers matrices = random_numbers(count * d * d), inverses(count * d * d), half(d * d);
  for (Index at = 0; at < count * d * d; at += d * d) {
    for (Index i = 0; i < d; ++i) {
      for (Index j = 0; j < i; ++j) matrices[at + j * d + i] = matrices[at + i * d + j];
      matrices[at + i * d + i] = 5.0 * double(d);
    }
  }
  invert_cholesky(matrices.data(), count, d, {3}, inverses.data());
  for (Index at = 0; at < count * d * d; at += d * d) {
    multiply(&inverses[at], &matrices[at], d, d, d, {3}, half.data());
    for (Index i = 0; i < d; ++i) {
      for (Index j = 0; j < d; ++j) {
        double entry = 0;
        for (Index k = 0; k < d; ++k) entry += half[i * d + k] * inverses[at + j * d + k];
        expect_near(entry, i == j, 1e-12, "Cholesky inverse");
      }
    }
  }
}

}  // namespace

void check_fitting() {
  for (Index d = 1; d <= 67; ++d) check_moments<double>(200 + d, d, d % 3 == 0);
  for (Index n = kClasses; n <= 67; ++n) check_moments<float>(n, 7, n % 2);
  check_moments<double>(40'000, 9, false);  // Several segments, on several threads.
  check_moments<double>(1000, 70, false);   // Several groups of classes.
  for (const bool vnni : {false, true}) {
    is_vnni_allowed = vnni;
    for (const Index d : {48, 49, 71, 104}) {
      check_integer_moments<std::uint8_t>(Number::u8, 0, 255, 600 + d, d);
      check_integer_moments<std::int16_t>(Number::i16, -14000, 14000, 600 + d, d);
    }
    check_integer_moments<std::int8_t>(Number::i8, -128, 127, 9001, 50);
    check_integer_moments<std::uint16_t>(Number::u16, 60000, 65535, 9001, 51);
  }
  for (const Index d : {1, 5, 130}) check_cholesky(3, d);
  check_cholesky(1, 290);
}

}  // namespace gaussbayes::checks
