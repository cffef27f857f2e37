// The sieve's error bounds against plain loops, and pruned labels against dense ones.
#include <numeric>

#include "../../cpp/score/forms/pruned.hpp"
#include "../../cpp/score/forms/triangular.hpp"
#include "../../cpp/score/pruning/search.hpp"
#include "../../cpp/score/scorer.hpp"
#include "check.hpp"

namespace gaussbayes::checks {
namespace {

struct Example {
  Index count, d;
  Numbers whiteners, means;

  // With `alike`, all the terms of a sum are equal, and so their roundings add up.
  Example(Index count, Index d, bool alike)
      : count(count),
        d(d),
        whiteners(random_numbers(count * d * d, 0.05)),
        means(random_numbers(count * d, 2)) {
    if (alike) std::fill(whiteners.begin(), whiteners.end(), 0.1);
    for (Index at = 0; at < count * d; ++at) whiteners[at * d + at % d] += 1;
  }

  Gaussians model() const {
    std::vector<Code> owners(count);
    std::iota(owners.begin(), owners.end(), 0);
    auto pooled = Buffer<double>::zeros(d * d);
    for (Index j = 0; j < d; ++j) pooled[j * d + j] = 1;
    return {std::make_shared<Triangular<double>>(count, d, count, whiteners.data(), means.data(),
                                                 false),
            Buffer<double>::copy_of(means.data(), count * d), Buffer<double>::zeros(count), owners,
            std::move(pooled)};
  }

  double root_distance(Index k, const double* row) const {
    double sum = 0;
    for (Index i = 0; i < d; ++i) {
      double z = 0;
      for (Index j = 0; j <= i; ++j)
        z += whiteners[(k * d + i) * d + j] * (row[j] - means[k * d + j]);
      sum += z * z;
    }
    return std::sqrt(sum);
  }
};

// The product of a row with itself is the largest that the integers can reach.
void check_no_overflow(Index d) {
  RoundedRows rows(2, d);
  for (const Index filled : {Index{1}, Index{2}, Index{3}, d / 2, d}) {
    // At some of these sizes every integer is rounded up.
    for (double size = 1e-9; size < 1e6; size *= 37.1) {
      for (const Code i : {0, 1}) {
        Numbers row(rows.width());
        std::fill_n(row.begin(), filled, i == 0 ? size : -size);
        rows.set(i, row.data());
      }
      Strips matrix(1, d, false);
      matrix.put(0, rows, 0);
      std::vector<float> out(2 * matrix.stride());
      const Code both[] = {0, 1};
      const float* const z = matrix.multiply(rows, both, 2, out.data());
      const double square = double(filled) * size * size;
      expect_near(z[0] / square, 1, 0.01, "the largest sum");
      expect_near(z[matrix.stride()] / square, -1, 0.01, "the least sum");
    }
  }
}

void check_bounds(Index d, bool alike) {
  const Example example(3, d, alike);
  const Gaussians model = example.model();
  Sieve sieve(model);
  while (sieve.advance()) continue;
  expect(sieve.is_usable(), "the sieve is usable");
  // Rows at random, or flat. The last are the means, at which a tangent is the distance itself.
  const Index n = 4 + d % (kTileRows<double> - 3);
  Numbers rows = random_numbers(n * d, 50);
  for (Index at = 0; alike && at < n * d; ++at) rows[at] = rows[at / d * d];
  std::copy(example.means.begin(), example.means.end(), rows.end() - 3 * d);
  RoundedRows rounded(n, d);
  Numbers reaches;
  for (Code i = 0; i < n; ++i) {
    Numbers row(rounded.width());
    std::copy_n(&rows[i * d], d, row.begin());
    reaches.push_back(sieve.round(row.data(), rounded, i));
    for (Index guess = 0; guess < 3 && sieve.tangents(guess); ++guess) {
      float out[kStripRows];
      const float* const roots = sieve.tangents(guess)->multiply(rounded, &i, 1, out);
      for (Index k = 0; k < 3; ++k) {
        const double excess = roots[k] - example.root_distance(k, &rows[i * d]);
        expect(excess <= sieve.error(k, reaches[i]), "a tangent is a lower bound");
        expect(i != n - 3 + guess || excess > -0.05, "a tangent touches");
      }
    }
  }
  auto tile = Buffer<Lanes<double>>::zeros(d);
  for (Index at = 0; at < n * d; ++at) tile[at % d].rows()[at / d] = rows[at];
  const Block<double> block{nullptr, 0, n, {tile.data(), d}, nullptr, nullptr};
  const Findings findings = search(model, sieve, block, {1, 1e30, 0});
  expect(static_cast<Index>(findings.candidates.size()) == 3 * n, "nothing is dropped");
  for (const auto [row, k, distance, bound] : findings.candidates) {
    const double error = std::sqrt(double{distance}) - example.root_distance(k, &rows[row * d]);
    expect(std::abs(error) <= bound, "error bound");
  }
}

// Rows whose every cell is almost half a step off, in the direction that the whitener stretches.
void check_worst_rounding(Index d) {
  Example example(1, d, true);
  std::fill(example.means.begin(), example.means.end(), 0.0);
  const Gaussians model = example.model();
  Sieve sieve(model);
  while (sieve.advance()) continue;
  auto tile = Buffer<Lanes<double>>::zeros(d);
  const Block<double> block{nullptr, 0, 1, {tile.data(), d}, nullptr, nullptr};
  for (const double off : {0.49, 0.51}) {
    Numbers row(d, 100 + off);
    row[d - 1] = RoundedRows::kLargestInteger;  // So the unit is 1.
    for (Index j = 0; j < d; ++j) tile[j].rows()[0] = row[j];
    const double found = search(model, sieve, block, {1, 0, 0}).candidates.at(0).distance;
    const double error = std::sqrt(found) - example.root_distance(0, row.data());
    RoundedRows rounded(1, d);
    row.resize(rounded.width());
    expect(std::abs(error) <= sieve.error(0, sieve.round(row.data(), rounded, 0)), "worst row");
  }
}

// Threads prepare the sieve as they go.
void check_labels() {
  const Index count = 70, d = 17, n = 1500;
  const Example example(count, d, false);
  Numbers rows = random_numbers(n * d);
  for (Index at = 0; at < n * d; ++at)
    rows[at] += example.means[at % (count * d)] * (at / d % 9 > 0);
  const Stored<double> x(rows, n, d, false);
  const auto labels = [&](FormPtr<double> form) {
    const Scorer<double> scorer(form, Buffer<double>::zeros(d), false,
                                {Buffer<double>::zeros(count), 0, {}});
    std::vector<Code> names(count), out(n);
    std::iota(names.begin(), names.end(), 0);
    const Request request{Epilogue::labels,
                          {},
                          {reinterpret_cast<char*>(out.data()), 1, 4, 4, 4},
                          reinterpret_cast<const char*>(names.data())};
    expect(scorer.run(x.matrix, request, {3}).empty(), "no row fails");
    return out;
  };
  const auto dense = labels(example.model().distances);
  const auto pruned = std::make_shared<Pruned>(example.model(), true);
  for (int call = 0; call < 2; ++call) expect(labels(pruned) == dense, "pruned labels");
}

}  // namespace

void check_pruning() {
  for (Index d = 1; d <= 2 * kStripRows + 3; ++d) check_bounds(d, d % 3 == 0);
  for (const Index d : {Index{3}, Index{100}, RoundedRows::kWidest}) check_no_overflow(d);
  for (const Index d : {9, 200}) check_worst_rounding(d);
  check_labels();
}

}  // namespace gaussbayes::checks
