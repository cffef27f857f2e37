// The loader on every dtype that it reads directly, 8-bit labels, and a screen as a whole.
#include <numeric>

#include "../../cpp/score/forms/linear.hpp"
#include "../../cpp/score/load.hpp"
#include "../../cpp/score/quantized.hpp"
#include "../../cpp/score/scorer.hpp"
#include "../../cpp/score/screen.hpp"
#include "check.hpp"

namespace gaussbayes::checks {
namespace {

constexpr Index kRows = kTileRows<float>;

// Each cell is the float32 nearest to its distance from the centre.
template <class S>
void check_loader(Number number, double scale, double offset) {
  for (Index d = 1; d < 36; ++d) {
    const Index n = 3 * kRows + d % 2 * d;
    Numbers rows = random_numbers(n * d, scale);
    for (double& cell : rows) cell = offset + std::clamp(cell, -2 * scale, 2 * scale);
    const auto centre = Buffer<float>::copy_of(rows.data(), d);
    for (const bool by_column : {false, true}) {
      Stored<S> x(rows, n, d, by_column);
      x.matrix.first_column.dtype = {number};
      Buffer<Lanes<float>> tiles(ceil_div(n, kRows) * d);
      Lookahead ahead;
      TileLoader<float>(x.matrix, centre.data(), round_up(n, kRows))
          .load_block({&x.matrix, 0, n, {tiles.data(), d}, nullptr, &ahead});
      for (Index at = 0; at < n * d; ++at) {
        const Index i = at / d, j = at % d;
        const auto expected = float(double(S(rows[at])) - centre[j]);
        expect(tiles[i / kRows * d + j].rows()[i % kRows] == expected, "a loaded cell");
      }
    }
  }
}

template <class T>
StagePtr stage_of(FormPtr<T> form, std::optional<ErrorBound> bound = {}) {
  const Shape shape = form->shape();
  Decision<T> decision;
  decision.bias = Buffer<T>::zeros(shape.classes);
  return std::make_shared<Scorer<T>>(form, Buffer<T>::zeros(shape.features), false,
                                     std::move(decision), std::move(bound));
}

std::vector<std::int64_t> labels_of(const Stage& stage, const Matrix& x,
                                    std::vector<Index>& failed) {
  std::vector<std::int64_t> names(stage.classes()), labels(x.rows);
  std::iota(names.begin(), names.end(), 0);
  const Output output{reinterpret_cast<char*>(labels.data()), 1, 8, 8, 8};
  failed = stage.run(x, {Epilogue::labels, {}, output, reinterpret_cast<char*>(names.data())}, {3});
  for (const Index row : failed) labels[row] = -1;
  return labels;
}

StagePtr quantized_stage(Index classes, Index d, const Numbers& weights, double error) {
  const Numbers bias(classes), scales(d, 1);
  return std::make_shared<Quantized>(
      Quantized::Model{classes, weights.data(), bias.data(), scales.data()},
      Buffer<float>::zeros(d), false, ErrorBound(0, scales.data(), error, 1e-6));
}

// Rows and weights of equal cells, in all of a word or in one half, make the largest sums.
void check_largest_sums(Index d, Index used) {
  Numbers weights(2 * d), rows(4 * d);
  for (Index j = 0; j < d; ++j) {
    const double cell = j % 4 < used;
    weights[j] = rows[d + j] = rows[3 * d + j] = -cell;
    weights[d + j] = rows[j] = rows[2 * d + j] = cell;
  }
  std::vector<Index> failed;
  const auto labels = labels_of(*quantized_stage(2, d, weights, 1e-3),
                                Stored<float>(rows, 4, d, false).matrix, failed);
  expect(labels == std::vector<std::int64_t>{0, 1, 0, 1}, "the largest 8-bit sums");
}

void check_screen(Index n, Index d, Index classes) {
  Numbers weights = random_numbers(classes * d, 6000 / std::sqrt(double(d)));
  Numbers rows = random_numbers(n * d);
  for (double& weight : weights) weight = std::round(weight);
  const Numbers unscaled(d, 1);

  // Bounds far wider than the errors, so that many rows reach each stage. Zeros tie every class.
  std::fill_n(&rows[n / 3 * d], d, 0.0);
  rows[n / 2 * d] = kNaN<double>;
  const Stored<float> hard(rows, n, d, d % 2);
  const auto exact = stage_of<double>(
      std::make_shared<Linear<double>>(classes, d, std::array<const double*, 1>{weights.data()}));
  const auto single = stage_of<float>(
      std::make_shared<Linear<float>>(classes, d, std::array<const double*, 1>{weights.data()}),
      ErrorBound(d, unscaled.data(), 1, 1e-6));
  const auto coarse = quantized_stage(classes, d, weights, 20);
  std::vector<Index> failed;
  const auto expected = labels_of(*exact, hard.matrix, failed);
  const auto alone = labels_of(*coarse, hard.matrix, failed);
  for (Index i = 0; i < n; ++i) expect(alone[i] == expected[i] || alone[i] < 0, "an 8-bit label");
  expect(Index(failed.size()) <= 4 + n / 5, "8 bits settle most rows");
  const Screen screen(coarse, std::make_shared<Screen>(single, exact));
  expect(labels_of(screen, hard.matrix, failed) == expected, "screened labels");
  expect(failed == std::vector<Index>{n / 2}, "a screen fails the row with NaN alone");
}

}  // namespace

void check_screening() {
  check_loader<std::uint8_t>(Number::u8, 63, 128);
  check_loader<std::int8_t>(Number::i8, 63, 0);
  check_loader<std::uint16_t>(Number::u16, 16000, 33000);
  check_loader<std::int16_t>(Number::i16, 16000, 0);
  check_loader<std::int32_t>(Number::i32, 1e9, 0);
  check_loader<std::int64_t>(Number::i64, 4e18, 0);
  check_loader<std::int64_t>(Number::i64, 100, -1e12);
  check_loader<float>(Number::f32, 1, 3);
  check_loader<double>(Number::f64, 1, 1e9);
  for (const bool vnni : {false, true}) {
    is_vnni_allowed = vnni;
    for (const Index d : {3, 8, 51, 451}) {
      for (const Index n : {Index{2}, kRows + 1, 9 * kRows + 2})
        check_screen(n, d, 2 + (n + d) % 9);
    }
    for (const Index d : {4, 23, 128, 129, 1 << 16}) {
      for (const Index used : {1, 2, 4}) check_largest_sums(d, used);
    }
    check_screen(10 * kRows, 65, 401);  // Several runs of classes, and several tiles to a block.
  }
  check_screen(40'000, 20, 9);
}

}  // namespace gaussbayes::checks
