#include "quantized.hpp"

#include <cmath>

namespace gaussbayes {
namespace {

using L = Lanes<float>;
constexpr Index kRows = kTileRows<float>;

// Rows are unsigned bytes about a zero of 128. Without VNNI they have a bit less, so that two
// products fit a half.
constexpr int zero_of(bool vnni) { return vnni ? 128 : 64; }
constexpr double kLargestWeight = 127;
// Without VNNI a half sums 64 products, and stays below 2^15 as the lengths of their factors are
// bounded. Rounding can add 4 to a length.
constexpr Index kHalfSpan = 32;
constexpr float kRowLength = 155 - 4.1f, kWeightLength = 211 - 4.1f;
constexpr Index kMostFeatures = 1 << 16;  // A whole sum then fits a word.

// The sums, a tile's word of features, a weight and any product have to fit the registers.
constexpr int panel_of(bool vnni) { return kRegisters == 32 && kTileVectors == 3 ? 8 : 3 + vnni; }
// The classes whose intervals are held at once.
constexpr Index kRun = 192;
// The features that the second scoring takes at once.
constexpr Index kStride = 4 * kWidth<float>;

constexpr double kRoundoff = 0x1p-24, kMargin = 1 + 1.0 / 64;
constexpr float kLeastLength = 0x1p-30f, kLeastUnit = 0x1p-60f, kLargest = 0x1p60f;

// What rounding a tile's rows has found.
struct Rounding {
  L step, length, residual;
  L slack;  // What any two deviances may differ by on top of their intervals.
  L reach;  // The least upper end so far, plus the slack. NaN for a row that has failed.
};

// Rounds `count` words of scaled features to whole steps. `errors` are the scales of the bound.
Rounding round_rows(const L* x, const float* scales, const float* errors, Index count, bool vnni,
                    Lanes<Word>* words, Lookahead& shared_ahead) {
  Lookahead ahead = shared_ahead;
  L largest = kLeastLength, squares = kLeastLength * kLeastLength, heaviest = squares, error = 0.0f;
  for (Index first = 0; first < count; first += kHalfSpan) {
    L halves[2] = {0.0f, 0.0f};
    for (Index j = 4 * first, end = 4 * std::min(first + kHalfSpan, count); j < end; j += 4) {
      ahead.step();
      GB_UNROLL
      for (int i = 0; i < 4; ++i) {
        const L scaled = x[j + i] * scales[j + i], term = x[j + i] * errors[j + i];
        halves[i / 2] = add_product(halves[i / 2], scaled, scaled);
        error = add_product(error, term, term);
        largest = max(largest, abs(scaled));
      }
    }
    heaviest = max(heaviest, max(halves[0], halves[1]));
    squares += halves[0] + halves[1];
  }
  const auto zero = static_cast<float>(zero_of(vnni));
  const L step = max(largest / (zero - 1), vnni ? 0.0f : sqrt(heaviest) / kRowLength);
  const L gain = L(1.0f) / step;

  // Adding this leaves the byte in the low bits, and 0 in the 14 above them.
  const float rounder = FloatFormat<float>::kRounder + zero;
  const Word excess = bit_cast<Word>(FloatFormat<float>::kRounder) * 0x01010101;
  L residuals[2] = {0.0f, 0.0f};
  for (Index word = 0; word < count; ++word, x += 4, scales += 4) {
    ahead.step();
    Lanes<Word> bytes = -excess;
    GB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const L steps = x[i] * scales[i] * gain, rounded = steps + rounder;
      const L residual = steps - (rounded - rounder);
      residuals[i % 2] = add_product(residuals[i % 2], residual, residual);
      GB_UNROLL
      for (int v = 0; v < kTileVectors; ++v) bytes.v[v] += Words(rounded.v[v]) << 8 * i;
    }
    words[word] = bytes;
  }
  shared_ahead = ahead;
  return {step, sqrt(squares), sqrt(residuals[0] + residuals[1]) * step, error, 0.0f};
}

// Writes the products of a tile's rows with one panel of classes.
template <bool Vnni>
GB_INLINE void multiply(const Word* panel, const Lanes<Word>* x, Index words, Index span,
                        Lanes<Word>* out, Lookahead& ahead) {
  constexpr int C = panel_of(Vnni);
  for (Index first = 0; first < words; first += span) {
    Words sums[C][kTileVectors];
    GB_UNROLL
    for (int k = 0; k < C; ++k, ++panel) {
      GB_UNROLL
      for (int v = 0; v < kTileVectors; ++v) sums[k][v] = broadcast(*panel);
    }
    const Lanes<Word>* const end = x + std::min(span, words - first);
    do {
      ahead.step();
      const Lanes<Word> bytes = *x;
      GB_UNROLL
      for (int k = 0; k < C; ++k, ++panel) {
        GB_UNROLL
        for (int v = 0; v < kTileVectors; ++v) {
          add_byte_products<Vnni>(sums[k][v], bytes.v[v], broadcast(*panel));
        }
      }
    } while (++x != end);
    GB_UNROLL
    for (int k = 0; k < C; ++k) {
      GB_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        Words total = Vnni ? sums[k][v] : first > 0 ? out[k].v[v] : Words{};
        if (!Vnni) add_half_products<false>(total, sums[k][v], broadcast(Word{0x00010001}));
        out[k].v[v] = total;
      }
    }
    if (Vnni) break;
  }
}

// Of a multiple of kStride terms, each of which goes through four additions in float32.
double dot(const float* weights, const float* row, Index count) {
  Vec<double> sum{};
  for (Index j = 0; j < count; j += kStride) {
    Vec<float> four{};
    GB_UNROLL
    for (Index at = j; at < j + kStride; at += kWidth<float>) {
      four += load<Vec<float>>(weights + at) * load<Vec<float>>(row + at);
    }
    const auto* const halves = reinterpret_cast<const float*>(&four);
    sum += load_widened(halves) + load_widened(halves + kWidth<double>);
  }
  double total = 0;
  for (int i = 0; i < kWidth<double>; ++i) total += sum[i];
  return total;
}

}  // namespace

Quantized::Quantized(const Model& model, Buffer<float> centre, bool squares, ErrorBound bound,
                     std::optional<Front> front)
    : vnni_(uses_vnni()),
      features_(centre.size() * (squares ? 2 : 1)),
      words_(ceil_div(features_, 4)),
      span_(vnni_ ? words_ : kHalfSpan),
      panel_(panel_of(vnni_)),
      panel_words_(panel_ * (words_ + ceil_div(words_, span_))),
      centre_(std::move(centre)),
      bound_(std::move(bound)),
      front_(std::move(front)),
      scales_(Buffer<float>::zeros(4 * words_)),
      errors_(Buffer<float>::zeros(4 * words_)),
      weights_(Buffer<float>::zeros(model.classes * round_up(features_, kStride))),
      packed_(Buffer<Word>::zeros(ceil_div(model.classes, panel_) * panel_words_)),
      intervals_(model.classes) {
  require(features_ <= kMostFeatures && classes() <= Index{1} << 24, "the model is too large");
  require(bound_.features() <= features_, "the error bound does not fit the plan");
  require(!front_ || front_->features() == centre_.size(), "the front does not fit the plan");
  std::copy_n(model.scales, features_, scales_.data());
  std::copy_n(bound_.scales(), bound_.features(), errors_.data());
  // What all classes have in common changes no label, and would only lengthen the weights.
  std::vector<double> common(features_), own(4 * words_);
  for (Index k = 0; k < classes(); ++k) {
    float* const weights = &weights_[k * round_up(features_, kStride)];
    std::copy_n(model.weights + k * features_, features_, weights);
    for (Index j = 0; j < features_; ++j) common[j] += weights[j];
  }
  for (double& sum : common) sum /= static_cast<double>(classes());
  for (Index k = 0; k < classes(); ++k) {
    const float* const weights = &weights_[k * round_up(features_, kStride)];
    for (Index j = 0; j < features_; ++j) {
      own[j] = weights[j] == common[j] ? 0 : (weights[j] - common[j]) / scales_[j];
    }
    round_weights(k, own, model.bias[k]);
  }
}

void Quantized::round_weights(Index k, const std::vector<double>& weights, double bias) {
  double unit = kLeastUnit, largest = 0;
  for (Index first = 0; first < 4 * words_; first += 4 * span_) {
    double halves[2] = {};
    for (Index j = first; j < std::min(first + 4 * span_, 4 * words_); ++j) {
      largest = std::max(largest, std::abs(weights[j]));
      halves[j / 2 % 2] += weights[j] * weights[j];
    }
    if (!(halves[0] + halves[1] < kLargest)) {
      widest_ = kInfinity<float>;  // Every row fails.
      intervals_[k] = {};
      return;
    }
    if (!vnni_) unit = std::max(unit, std::sqrt(std::max(halves[0], halves[1])) / kWeightLength);
  }
  unit = static_cast<float>(std::max(unit, largest / kLargestWeight));

  double squares = 0, residuals = 0;
  Word* target = &packed_[k / panel_ * panel_words_ + k % panel_];
  for (Index first = 0; first < words_; first += span_) {
    Word* const start = std::exchange(target, target + panel_);
    Word offsets[2] = {};  // Of each half: they cancel the products with the rows' zero.
    for (Index word = first; word < std::min(first + span_, words_); ++word, target += panel_) {
      for (int i = 0; i < 4; ++i) {
        const double weight = weights[4 * word + i], integer = std::rint(weight / unit);
        squares += integer * integer;
        residuals += (weight - integer * unit) * (weight - integer * unit);
        *target |= (Word(int(integer)) & 0xff) << 8 * i;
        offsets[i / 2] -= Word(int(integer) * zero_of(vnni_));
      }
    }
    *start = vnni_ ? offsets[0] + offsets[1] : (offsets[0] & 0xffff) | offsets[1] << 16;
  }
  const double length = unit * std::sqrt(squares), share = bound_.relative() + 8 * kRoundoff;
  const double doubt = std::isinf(bias) ? 0 : share * std::abs(bias);
  intervals_[k] = {float(unit), float(bias - doubt), float(bias + doubt),
                   float(kMargin * (std::sqrt(residuals) + 16 * kRoundoff * length)),
                   float(kMargin * length)};
  widest_ = std::max(widest_, intervals_[k].per_residual);
}

double Quantized::cycles_per_row() const {
  const Index per_tile = classes() * (words_ * (vnni_ ? 3 : 4) / 2 + 12) + 20 * features_;
  return static_cast<double>(per_tile) / kRows + (front_ ? front_->cycles_per_row() : 0);
}

Index Quantized::block_rows(const Matrix& x) const {
  // Several tiles share each pass over a model that is larger than L2, or each visit to a column.
  const bool shares = packed_.size() * kSizeOf<Word> > 2 * kRunBytes || !x.is_row_major();
  const Index fit = kLargestBlockBytes / (5 * words_ * kSizeOf<L>);
  return std::clamp<Index>(std::min(fit, ceil_div(x.rows, kRows)), 1, shares ? 8 : 1) * kRows;
}

void Quantized::check(const Matrix& x, const Request& request) const {
  require(!x.is_sparse() && x.cols == (front_ ? front_->columns() : centre_.size()),
          "X and the model differ in their number of features");
  require(request.epilogue == Epilogue::labels && request.labels.cols == 1,
          "a quantized plan gives labels alone");
}

class Quantized::BlockWorker final : public Worker {
 public:
  BlockWorker(const Quantized& model, const Matrix& x, const Request& request,
              std::vector<Index>& failed)
      : model_(model),
        x_(x),
        failed_(failed),
        labels_(request, model.classes()),
        tiles_(model.block_rows(x) / kRows),
        rival_cycles_(model.weights_.size() * kSizeOf<float> > kLargestBlockBytes
                          ? 150 + model.features_ / 2
                          : 30 + model.features_ / 8),
        most_rivals_(8 + model.classes() * model.features_ / (32 * rival_cycles_)),
        loader_(x, model.centre_, model.features_ > model.centre_.size(), model.front_,
                tiles_ * kRows),
        cells_(tiles_ * 4 * model.words_),
        words_(tiles_ * model.words_),
        sums_(kRun),
        roundings_(tiles_),
        counts_(tiles_ * kRows),
        rivals_(most_rivals_ * tiles_ * kRows),
        row_(Buffer<float>::zeros(round_up(model.features_, kStride))),
        wide_(model.centre_.size()) {}

  void score(Index begin, Index end) override {
    const Index classes = model_.classes(), words = model_.words_;
    const Index steps = (ceil_div(classes, model_.panel_) + 2) * words;
    for (Index row = begin; row < end; row += tiles_ * kRows) {
      // Loading asks for nothing: the CPU would drop that among the loader's own misses.
      Lookahead ahead = loader_.ahead_of(row, steps), idle{std::uintptr_t(row_.data()), 0};
      const Index rows = std::min(tiles_ * kRows, end - row);
      const Block<float> block{&x_, row, rows, {cells_.data(), 4 * words}, nullptr, &idle};
      loader_.load_block(block);
      for (Index tile = 0; tile < block.tiles(); ++tile) round_tile(block.x[tile], tile, ahead);
      for (Index first = 0; first < classes; first += kRun) {
        if (first % (64 * kRun) == kRun && queue && !queue->proceed()) return;
        for (Index tile = 0; tile < block.tiles(); ++tile) {
          const Index count = std::min(kRun, classes - first);
          with_vnni(model_.vnni_,
                    [&](auto vnni) { multiply_run<vnni>(tile, first, count, ahead); });
          note_rivals(tile, first, count);
        }
      }
      for (Index tile = 0; tile < block.tiles(); ++tile) settle(block, tile);
    }
  }

 private:
  // A class whose interval began within a row's reach.
  struct Rival {
    Code k;
    float low;
  };

  Rival& rival(Index row, Index place) { return rivals_[place * tiles_ * kRows + row]; }

  void round_tile(L* x, Index tile, Lookahead& ahead) {
    const Index words = model_.words_;
    std::fill(x + model_.features_, x + 4 * words, L(0.0f));
    Rounding& rows = roundings_[tile] =
        round_rows(x, model_.scales_.data(), model_.errors_.data(), words, model_.vnni_,
                   &words_[tile * words], ahead);
    rows.slack = (rows.slack + model_.bound_.constant()) * 4.0f;
    const L size = rows.length * (model_.widest_ + 1) + rows.slack;
    rows.reach = if_less(size, kLargest, kLargest, kNaN<float>);
    std::fill_n(&counts_[tile * kRows], kRows, 0);
  }

  template <bool Vnni>
  __attribute__((noinline)) void multiply_run(Index tile, Index first, Index count,
                                              Lookahead& shared_ahead) {
    const Index words = model_.words_;
    const Word* panel = &model_.packed_[first / panel_of(Vnni) * model_.panel_words_];
    Lookahead ahead = shared_ahead;
    for (Index k = 0; k < count; k += panel_of(Vnni), panel += model_.panel_words_) {
      multiply<Vnni>(panel, &words_[tile * words], words, model_.span_, &sums_[k], ahead);
    }
    shared_ahead = ahead;
  }

  void note_rivals(Index tile, Index first, Index count) {
    Rounding& rows = roundings_[tile];
    const L step = rows.step, length = rows.length, residual = rows.residual;
    const Interval* const intervals = &model_.intervals_[first];
    L* const lows = reinterpret_cast<L*>(sums_.data());
    L least = kInfinity<float>;
    for (Index k = 0; k < count; ++k) {
      const Interval own = intervals[k];
      const L product = step * own.unit *
                        L::map(
                            [](Vec<float> bits) GB_LAMBDA {
                              return __builtin_convertvector(Vec<std::int32_t>(bits), Vec<float>);
                            },
                            lows[k]);
      const L error = length * own.per_length + residual * own.per_residual;
      least = min(product + own.high + error, least);
      lows[k] = product + own.low - error;
    }
    const L reach = rows.reach = min(least + rows.slack, rows.reach);

    // Two loops, as a branch for each class would be mispredicted often.
    std::uint64_t masks[kRun];
    Code found[kRun];
    Index hits = 0;
    for (Index k = 0; k < count; ++k) {
      found[hits] = Code(k);
      hits += (masks[hits] = lows[k].rows_below(reach)) != 0;
    }
    for (Index hit = 0; hit < hits; ++hit) {
      for (std::uint64_t mask = masks[hit]; mask; mask &= mask - 1) {
        const Index lane = __builtin_ctzll(mask), row = tile * kRows + lane, k = found[hit];
        if (counts_[row] == most_rivals_) {
          rows.reach.rows()[lane] = kNaN<float>;
        } else {
          rival(row, counts_[row]++) = {Code(first + k), lows[k].rows()[lane]};
        }
      }
    }
  }

  void settle(const Block<float>& block, Index tile) {
    const Rounding& rows = roundings_[tile];
    const RowRange range{block.first_row + tile * kRows, block.rows_in(tile)};
    L chosen = 0.0f;
    for (Index lane = 0; lane < range.count; ++lane) {
      const Index row = tile * kRows + lane;
      const float reach = rows.reach.rows()[lane];
      Index count = 0;
      for (Index place = 0; place < counts_[row]; ++place) {
        const Rival next = rival(row, count) = rival(row, place);
        count += next.low < reach;
      }
      Code k = count > 0 && std::abs(reach) < kLargest ? rival(row, 0).k : -1;
      if (k >= 0 && count > 1) {
        fetch_row(block, row);
        k = rescore(row, count, rows.slack.rows()[lane]);
      }
      if (k < 0) failed_.push_back(range.first + lane);
      chosen.rows()[lane] = static_cast<float>(std::max(k, 0));
    }
    labels_.store(range, 0, chosen);
  }

  // Writes a row's features to row_. In its tile each of them is on a cache line of its own.
  void fetch_row(const Block<float>& block, Index row) {
    const Index d = model_.centre_.size();
    float* const features = row_.data();
    if (x_.is_row_major() && !model_.front_) {
      read_rows(x_, block.first_row + row, 1, wide_.data());
      for (Index j = 0; j < d; ++j) features[j] = float(wide_[j] - model_.centre_[j]);
      extra_cycles += static_cast<double>(40 + d / 4);
    } else {
      for (Index j = 0; j < d; ++j) features[j] = block.x[row / kRows][j].rows()[row % kRows];
      extra_cycles += static_cast<double>(d);
    }
    for (Index j = d; j < model_.features_; ++j) features[j] = features[j - d] * features[j - d];
  }

  // Returns the rival that is surely the best for row_, or -1.
  Code rescore(Index row, Index count, float slack) {
    const Index padded = row_.size();
    extra_cycles += static_cast<double>(count * rival_cycles_);
    double least_low = kInfinity<double>, next_low = least_low, high = least_low;
    Code best = -1;
    for (Index place = 0; place < count; ++place) {
      const Code k = rival(row, place).k;
      const double product = dot(&model_.weights_[k * padded], row_.data(), padded);
      const double low = product + model_.intervals_[k].low;
      next_low = std::min(next_low, std::max(low, least_low));
      if (low < least_low) best = k, least_low = low, high = product + model_.intervals_[k].high;
    }
    return high + slack < next_low ? best : -1;
  }

  const Quantized& model_;
  const Matrix& x_;
  std::vector<Index>& failed_;
  const LabelWriter labels_;
  const Index tiles_;
  const Index rival_cycles_;  // To score a class again, with its weights in L2 or beyond.
  const Index most_rivals_;   // For a row that has more, the next stage is quicker.
  FeatureLoader<float> loader_;
  Buffer<L> cells_;
  Buffer<Lanes<Word>> words_, sums_;
  Buffer<Rounding> roundings_;
  Buffer<Index> counts_;  // Of each row's rivals.
  Buffer<Rival> rivals_;
  Buffer<float> row_;
  Buffer<double> wide_;
};

std::unique_ptr<Worker> Quantized::start(const Matrix& x, const Request& request,
                                         std::vector<Index>& failed) const {
  return std::make_unique<BlockWorker>(*this, x, request, failed);
}

}  // namespace gaussbayes
