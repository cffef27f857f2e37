#include "search.hpp"

#include <numeric>

#include "../store.hpp"

namespace gaussbayes {
namespace {

// Rows that go through a whitener together. What they read of it, and of themselves, stays in L2.
constexpr Index kChunk = 64 * kGroup;
// Rows that go through the guide or the tangents together.
constexpr Index kBatch = 4 * kTileRows<double>;
// Fewer rows than this take as long, waiting for the coefficients.
constexpr Index kFewestBusyRows = 3;
// In cycles, roughly: a product; and the rest of the work on a strip, on a row that is entered for
// a Gaussian, on a row's cell or score, and on a list.
constexpr double kProduct = (kRegisters == 32 && kVectorBytes == 16 ? 0.35 : 0.18) / kWidth<double>;
constexpr double kStrip = 15, kEntry = 60, kCell = 4, kList = 100;

class Search {
 public:
  Search(const Gaussians& model, const Sieve& sieve, const Block<double>& block, Cutoff cutoff)
      : model_(model),
        sieve_(sieve),
        keys_(sieve.keys()),
        block_(block),
        places_(cutoff.places),
        behind_best_(keys_.behind(cutoff.behind_best)),
        behind_last_(keys_.behind(cutoff.behind_last)),
        y_(block.rows, model.features()),
        outputs_(std::min(kBatch, block.rows) * sieve.guide().stride()),
        reaches_(block.rows),
        limits_(block.rows),
        guesses_(block.rows * places_),
        leaders_(block.rows * places_),
        entries_(model.count()),
        led_(model.count()),
        is_close_(model.count()),
        close_(model.count()) {
    findings_.ceilings.assign(block.rows, kInfinity<double>);
    const Index count = model.count() + 32, cells = count + model.features();
    findings_.cycles = kList * double(count) + kCell * double(block.rows * cells);
  }

  Findings run() {
    guess();
    // The likely winners go first, since they set the ceilings that the others must stay under.
    race_all();
    for (Index k = 0; k < model_.count() && block_.proceed(); ++k) enter_rivals(k);
    race_all();
    auto& candidates = findings_.candidates;
    const auto is_behind = [&](const Candidate& c) {
      return c.distance > limit(c.gaussian, c.row);
    };
    candidates.erase(std::remove_if(candidates.begin(), candidates.end(), is_behind),
                     candidates.end());
    return std::move(findings_);
  }

 private:
  // A row for which a Gaussian has yet to run, and the square of its tangent.
  struct Entry {
    Code row;
    float tangent;
  };

  // A class, and a bound from above on the key of its best Gaussian.
  struct Leader {
    double key = kInfinity<double>;
    Code owner = -1;
  };

  // Rounds the rows, and enters each for the Gaussians that the guide likes best.
  void guess() {
    constexpr Index kRows = kTileRows<double>;
    const Index width = y_.width();
    auto cells = Buffer<double>::zeros(std::min(kRows, block_.rows) * width);
    const Output out{reinterpret_cast<char*>(cells.data()), model_.features(),
                     width * kSizeOf<double>, kSizeOf<double>, kSizeOf<double>};
    for (Index tile = 0; tile < block_.tiles(); ++tile) {
      store_values(out, {0, block_.rows_in(tile)}, block_.x[tile]);
      Code rows[kRows];
      Index count = 0;
      for (Index i = 0; i < block_.rows_in(tile); ++i) {
        const auto row = static_cast<Code>(tile * kRows + i);
        reaches_[row] = sieve_.round(&cells[i * width], y_, row);
        if (reaches_[row] < kInfinity<double>) {
          rows[count++] = row;
        } else {
          (reaches_[row] > 0 ? findings_.unbounded_rows : findings_.nan_rows).push_back(row);
        }
      }
      float* const scores = multiply(sieve_.guide(), rows, count);
      for (Index i = 0; i < count; ++i) enter_guesses(rows[i], scores + i * stride());
    }
  }

  Index stride() const { return sieve_.guide().stride(); }

  float* multiply(const Strips& matrix, const Code* rows, Index count) {
    findings_.cycles +=
        kProduct * double(std::max(count, kFewestBusyRows) * stride() * model_.features());
    return matrix.multiply(y_, rows, count, outputs_.data());
  }

  void enter_guesses(Code row, float* scores) {
    for (Index place = 0; place < places_; ++place) {
      Index best = 0;
      float least = kInfinity<float>;
      for (Index k = 0, count = model_.count(); k < count; ++k) {
        best = scores[k] < least ? k : best;
        least = scores[k] < least ? scores[k] : least;
      }
      scores[best] = kInfinity<float>;
      guesses_[row * places_ + place] = static_cast<Code>(best);
      entries_[best].push_back({row, 0});
    }
    led_[guesses_[row * places_]].push_back(row);
  }

  // Enters the rows whose first guess this is for the Gaussians that its tangents leave a chance.
  void enter_rivals(Index guess) {
    const Strips* const tangents = sieve_.tangents(guess);
    const auto size = static_cast<Index>(led_[guess].size());
    for (Index first = 0; first < size; first += kBatch) {
      const Code* const rows = &led_[guess][first];
      const Index count = std::min(kBatch, size - first);
      float* const roots = tangents ? multiply(*tangents, rows, count) : outputs_.data();
      if (!tangents) std::fill_n(roots, count * stride(), 0.0f);
      for (Index i = 0; i < count; ++i) enter_rivals(rows[i], roots + i * stride());
    }
  }

  void enter_rivals(Code row, float* roots) {
    const double reach = reaches_[row], ceiling = findings_.ceilings[row];
    const Index count = model_.count();
    for (Index place = 0; place < places_; ++place) {
      roots[guesses_[row * places_ + place]] = kNaN<float>;  // These have run.
    }
    Code *const is_close = is_close_.data(), *const close = close_.data();
    for (Index k = 0; k < count; ++k) {
      const double root = std::max(roots[k] - sieve_.error(k, reach), 0.0);
      is_close[k] = keys_.key(k, root * root) <= ceiling;
    }
    Index found = 0;
    for (Code k = 0; k < count; ++k) {
      close[found] = k;
      found += is_close[k];
    }
    for (Index i = 0; i < found; ++i) {
      const float root = std::max(roots[close[i]], 0.0f);
      entries_[close[i]].push_back({row, root * root});
    }
  }

  // Gaussian k is proved not to matter once its sum passes this.
  GB_INLINE float limit(Index k, Index row) const {
    const double room = keys_.distance(k, findings_.ceilings[row]);
    const double root = std::sqrt(std::abs(room)) + sieve_.error(k, reaches_[row]);
    return room < 0 ? -1.0f : static_cast<float>(root * root * (1 + 0x1p-22));
  }

  void race_all() {
    for (Index k = 0; k < model_.count() && block_.proceed(); ++k) {
      Code rows[kChunk];
      Index count = 0;
      for (const auto [row, tangent] : entries_[k]) {
        limits_[row] = limit(k, row);
        rows[count] = row;
        count += tangent <= limits_[row];
        if (count == kChunk) race(k, rows, std::exchange(count, 0));
      }
      race(k, rows, count);
      findings_.cycles += kEntry * double(entries_[k].size());
      entries_[k].clear();
    }
  }

  // Sums Gaussian k's squares for these rows, and drops each row when it passes its limit.
  void race(Index k, Code* rows, Index count) {
    const Strips& whitener = sieve_.whitener(k);
    float sums[kChunk];
    std::fill_n(sums, count, 0.0f);
    for (Index strip = 0; strip < whitener.count() && count > 0; ++strip) {
      findings_.cycles += double(std::max(count, kFewestBusyRows)) *
                          (kProduct * double(whitener.products(strip)) + kStrip);
      count = add_strip(whitener, strip, rows, sums, count);
    }
    for (Index i = 0; i < count; ++i) {
      finish({rows[i], static_cast<Code>(k), sums[i], sieve_.error(k, reaches_[rows[i]])});
    }
  }

  // Moves the rows that stay in the race to the front, and returns their number.
  __attribute__((noinline)) Index add_strip(const Strips& whitener, Index strip, Code* rows,
                                            float* sums, Index count) const {
    const Index next_words = whitener.words(std::min(strip + 1, whitener.count() - 1));
    Index kept = 0;
    each_group(count, [&](auto vnni, auto size, Index first) GB_LAMBDA {
      constexpr int kRows = decltype(size)::value;
      GB_UNROLL
      for (int i = 0; i < kRows; ++i)
        __builtin_prefetch(y_.words(rows[first + i]) + next_words - 1);
      Vec<float> z[kRows][2];
      float squares[round_up(kRows, kPiece<float>)];
      whitener.apply<decltype(vnni)::value>(strip, y_, rows + first, z);
      sum_squares(z, squares);
      GB_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Code row = rows[first + i];
        const float sum = sums[first + i] + squares[i];
        rows[kept] = row;
        sums[kept] = sum;
        kept += sum <= limits_[row];
      }
    });
    return kept;
  }

  // Notes a Gaussian that ran to the end, and lowers its row's ceiling.
  void finish(Candidate candidate) {
    findings_.candidates.push_back(candidate);
    const Index row = candidate.row, k = candidate.gaussian;
    const double root = std::sqrt(double{candidate.distance}) + candidate.error;
    const Leader entry{keys_.key(k, root * root), model_.owners[k]};
    Leader *const first = &leaders_[row * places_], *const last = first + places_ - 1;
    Leader* at =
        std::find_if(first, last, [&](Leader other) { return other.owner == entry.owner; });
    if (!(entry.key < at->key)) return;
    for (; at != first && entry.key < at[-1].key; --at) *at = at[-1];
    *at = entry;
    findings_.ceilings[row] = std::max(behind_best_(first->key), behind_last_(last->key));
  }

  const Gaussians& model_;
  const Sieve& sieve_;
  const Keys& keys_;
  const Block<double>& block_;
  const Index places_;
  const Keys::Lag behind_best_, behind_last_;
  RoundedRows y_;
  Buffer<float> outputs_;  // Of the guide or the tangents.
  // For each row.
  Buffer<double> reaches_;
  Buffer<float> limits_;
  Buffer<Code> guesses_;         // `places` of them, the best first.
  std::vector<Leader> leaders_;  // Likewise.
  // For each Gaussian.
  std::vector<std::vector<Entry>> entries_;
  std::vector<std::vector<Code>> led_;  // The rows whose first guess it is.
  Buffer<Code> is_close_, close_;
  Findings findings_;
};

}  // namespace

Findings search(const Gaussians& model, const Sieve& sieve, const Block<double>& block,
                Cutoff cutoff) {
  return Search(model, sieve, block, cutoff).run();
}

}  // namespace gaussbayes
