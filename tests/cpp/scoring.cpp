// Every kernel and epilogue against plain loops, at each n and d from 1 to past two tiles.
#include <functional>
#include <numeric>

#include "../../cpp/score/forms/diagonal.hpp"
#include "../../cpp/score/forms/dot.hpp"
#include "../../cpp/score/forms/linear.hpp"
#include "../../cpp/score/forms/sparse_linear.hpp"
#include "../../cpp/score/forms/table.hpp"
#include "../../cpp/score/forms/triangular.hpp"
#include "../../cpp/score/forms/whitened.hpp"
#include "../../cpp/score/scorer.hpp"
#include "check.hpp"

namespace gaussbayes::checks {
namespace {

using Reference = std::function<double(const double* row, Index k)>;

template <class T>
constexpr double kTolerance = sizeof(T) == 8 ? 1e-11 : 2e-4;

// Scores n rows of d features in K classes.
template <class T>
class Trial {
 public:
  Trial(Index n, Index d, Index classes) : n_(n), d_(d), classes_(classes), names_(classes) {
    std::iota(names_.begin(), names_.end(), 0);
  }

  void check(FormPtr<T> form, const Numbers& rows, const Reference& reference, const char* name) {
    const Numbers bias = random_numbers(classes_);
    const Scorer<T> scorer(form, Buffer<T>::zeros(d_), false,
                           {Buffer<T>::copy_of(bias.data(), classes_), 0, {}});
    for (const bool by_column : {false, true}) {
      const Stored<T> x(rows, n_, d_, by_column);
      const Numbers raw = run(scorer, x.matrix, Epilogue::raw, classes_, 0);
      for (Index at = 0; at < n_ * classes_; ++at) {
        const double expected = reference(&rows[at / classes_ * d_], at % classes_);
        expect_near(raw[at], expected, kTolerance<T>, name);
      }
      if (!by_column) check_epilogues(scorer, x.matrix, raw, bias);
    }
  }

 private:
  Numbers run(const Scorer<T>& scorer, const Matrix& x, Epilogue epilogue, Index values,
              Index labels) {
    std::vector<T> out(n_ * values);
    labels_.assign(n_ * labels, -1);
    const Request request{
        epilogue,
        {reinterpret_cast<char*>(out.data()), values, values * kSizeOf<T>, kSizeOf<T>, kSizeOf<T>},
        {reinterpret_cast<char*>(labels_.data()), labels, labels * 8, 8, 8},
        reinterpret_cast<const char*>(names_.data())};
    expect(scorer.run(x, request, {3}).empty(), "no row fails");
    return {out.begin(), out.end()};
  }

  void check_epilogues(const Scorer<T>& scorer, const Matrix& x, const Numbers& raw,
                       const Numbers& bias) {
    const Numbers shares = run(scorer, x, Epilogue::probabilities, classes_, 0);
    const Numbers logs = run(scorer, x, Epilogue::log_probabilities, classes_, 0);
    const Numbers classified = run(scorer, x, Epilogue::classify, 3, 1);
    const Numbers top = run(scorer, x, Epilogue::top_k, 1, 1);
    run(scorer, x, Epilogue::labels, 0, 1);
    for (Index i = 0; i < n_; ++i) {
      Numbers joint(classes_);
      for (Index k = 0; k < classes_; ++k) joint[k] = T(raw[i * classes_ + k] + bias[k]) / -2.0;
      const Index best = std::max_element(joint.begin(), joint.end()) - joint.begin();
      double total = 0;
      for (const double entry : joint) total += std::exp(entry - joint[best]);
      const double density = joint[best] + std::log(total);
      expect(labels_[i] == best, "label");
      expect_near(top[i], 1 / total, kTolerance<T>, "top probability");
      expect_near(classified[3 * i + 2], density, kTolerance<T>, "log density");
      for (Index k = 0, at = i * classes_; k < classes_; ++k, ++at) {
        expect_near(logs[at], joint[k] - density, kTolerance<T>, "log probability");
        expect_near(shares[at], std::exp(joint[k] - density), kTolerance<T>, "probability");
      }
    }
  }

  Index n_, d_, classes_;
  std::vector<std::int64_t> names_, labels_;
};

// |A (x - before) - after|^2 for the lower triangle of A. Null stands for zeros.
double whitened_square(Index d, const double* a, const double* x, const double* before,
                       const double* after) {
  double sum = 0;
  for (Index i = 0; i < d; ++i) {
    double z = after ? -after[i] : 0;
    for (Index j = 0; j <= i; ++j) z += a[i * d + j] * (x[j] - (before ? before[j] : 0));
    sum += z * z;
  }
  return sum;
}

template <class T>
void check_forms(Index n, Index d, Index classes) {
  Trial<T> trial(n, d, classes);
  const Numbers rows = random_numbers(n * d), means = random_numbers(classes * d);
  const Numbers scales = random_numbers(classes * d);
  const Numbers matrices = random_numbers(classes * d * d, 1 / std::sqrt(double(d)));
  const auto summed = [d](auto term) -> Reference {
    return [=](const double* x, Index k) {
      double sum = 0;
      for (Index j = 0; j < d; ++j) sum += term(x[j], j, k);
      return sum;
    };
  };

  const auto linear = summed([&](double x, Index j, Index k) { return x * scales[k * d + j]; });
  trial.check(std::make_shared<Linear<T>>(classes, d, std::array{scales.data()}), rows, linear,
              "linear");
  Trial<T> one_output(n, d, 1);
  one_output.check(std::make_shared<Dot<T>>(d, scales.data()), rows, linear, "dot");
  one_output.check(std::make_shared<Dot<T, true>>(d, scales.data()), rows,
                   summed([&](double x, Index j, Index) { return std::pow(x * scales[j], 2); }),
                   "squares");
  trial.check(std::make_shared<Diagonal<T>>(classes, d, std::array{means.data(), scales.data()}),
              rows, summed([&](double x, Index j, Index k) {
                return std::pow((x - means[k * d + j]) * scales[k * d + j], 2);
              }),
              "diagonal");
  trial.check(
      std::make_shared<Triangular<T>>(classes, d, classes, matrices.data(), means.data(), n % 2),
      rows,
      [&](const double* x, Index k) {
        return whitened_square(d, &matrices[k * d * d], x, &means[k * d], nullptr);
      },
      "triangular");
  trial.check(
      std::make_shared<Whitened<T>>(classes, d, matrices.data(), means.data()), rows,
      [&](const double* x, Index k) {
        return whitened_square(d, matrices.data(), x, nullptr, &means[k * d]);
      },
      "whitened");

  // Two categories to a feature; larger codes are skipped.
  Numbers codes = rows;
  for (double& code : codes) code = std::floor(std::abs(code) * 1.5);
  std::vector<Index> starts;
  for (Index j = 0; j <= d; ++j) starts.push_back(2 * j);
  const Numbers table = random_numbers(2 * d * classes);
  trial.check(std::make_shared<Table<T>>(classes, starts, table.data()), codes,
              summed([&](double x, Index j, Index k) {
                return x < 2 ? table[(2 * j + Index(x)) * classes + k] : 0.0;
              }),
              "table");
}

// The raw scores of the identity are the features of the front.
template <class T>
void check_front(Index n, Index d, Index q, Index pieces) {
  const Numbers rows = random_numbers(n * d), centre = random_numbers(d);
  const Numbers levels = random_numbers(d * pieces), slopes = random_numbers(d * pieces);
  const Numbers projection = random_numbers(q * d);
  Numbers knots = random_numbers(d * pieces), identity(q * q), found(n * q);
  for (Index j = 0; j < d; ++j) {
    knots[j * pieces] = rows[j];  // A cell that lies on a knot.
    std::sort(knots.begin() + j * pieces, knots.begin() + (j + 1) * pieces);
  }
  for (Index i = 0; i < q; ++i) identity[i * q + i] = 1;
  Front front(Buffer<double>::zeros(d),
              Warp(d, pieces, knots.data(), levels.data(), slopes.data(), centre.data()),
              std::make_shared<Linear<double>>(q, d, std::array{projection.data()}));
  const Scorer<T> scorer(
      std::make_shared<Linear<T>>(q, q, std::array<const double*, 1>{identity.data()}),
      Buffer<T>::zeros(q), false, {Buffer<T>::zeros(q), 0, {}}, {}, std::move(front));
  for (const bool by_column : {false, true}) {
    const Stored<T> x(rows, n, d, by_column);
    const Output values{reinterpret_cast<char*>(found.data()), q, 8 * q, 8, 8};
    expect(scorer.run(x.matrix, {Epilogue::raw, values, {}, nullptr}, {3}).empty(), "no row fails");
    for (Index at = 0; at < n * q; ++at) {
      double expected = 0;
      for (Index j = 0; j < d; ++j) {
        const double cell = rows[at / q * d + j];
        Index piece = (j + 1) * pieces - 1;
        while (piece > j * pieces && cell < knots[piece]) --piece;
        const double warped = levels[piece] + slopes[piece] * (cell - knots[piece]);
        expected += projection[at % q * d + j] * (warped - centre[j]);
      }
      expect_near(found[at], expected, kTolerance<T>, "a feature behind a front");
    }
  }
}

template <class T>
void check_shapes() {
  constexpr Index kPast = 2 * kTileRows<T> + 3;
  for (Index n = 1; n <= kPast; ++n) check_forms<T>(n, 7, 5);
  for (Index d = 1; d <= kPast; ++d) {
    check_forms<T>(kTileRows<T> + 1, d, 2 + d % 3);
    check_forms<T>(2, d, 2 + d % 3);
  }
  for (Index classes = 1; classes <= 27; ++classes) check_forms<T>(kPast, 5, classes);
  check_forms<T>(4 * kPast, 270, 2);  // Several spans and runs, on several threads.
  for (Index n = 1; n <= kPast; ++n) check_front<T>(n, 1 + n % 11, 1 + n % 6, 1 + n % 16);
  check_front<T>(10 * kPast, 270, 9, 16);
}

}  // namespace

void check_scoring() {
  check_shapes<double>();
  check_shapes<float>();
}

}  // namespace gaussbayes::checks
