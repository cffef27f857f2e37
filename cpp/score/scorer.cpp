#include "scorer.hpp"

#include <numeric>

namespace gaussbayes {
namespace {

// The columns that each epilogue writes, as {labels, values}.
std::pair<Index, Index> output_columns(const Request& request, Index classes) {
  switch (request.epilogue) {
    case Epilogue::labels:
      return {1, 0};
    case Epilogue::margin:
      require(classes == 2, "a margin needs two classes");
      return {0, 1};
    case Epilogue::log_density:
      return {0, 1};
    case Epilogue::classify:
      return {1, 3};
    case Epilogue::top_k: {
      const Index k = std::clamp<Index>(request.labels.cols, 1, classes);
      return {k, k};
    }
    default:
      return {0, classes};
  }
}

}  // namespace

template <class T>
Scorer<T>::Scorer(FormPtr<T> form, Buffer<T> centre, bool squares, Decision<T> decision,
                  std::optional<ErrorBound> bound, std::optional<Front> front)
    : form_(std::move(form)),
      centre_(std::move(centre)),
      squares_(squares),
      decision_(std::move(decision)),
      bound_(std::move(bound)),
      front_(std::move(front)) {
  require(!bound_ || (std::is_same_v<T, float> && bound_->features() <= loaded_features()),
          "the error bound does not fit the plan");
  if (bound_ && form_->reads_in_place()) bound_->allow_in_place();
  require(!(squares && form_->reads_sparse()), "squares need dense rows");
  require(!front_ || (front_->features() == centre_.size() && !form_->reads_sparse()),
          "the front does not fit the plan");
  // Epilogues count classes in floating point.
  require(shape().classes <= Index{1} << 24, "too many classes");
  decision_.numbers = Buffer<T>(shape().classes);
  std::iota(decision_.numbers.data(), decision_.numbers.data() + shape().classes, T(0));
}

template <class T>
void Scorer<T>::check(const Matrix& x, const Request& request) const {
  const Index features = centre_.size() * (squares_ ? 2 : 1);
  require(x.cols == (front_ ? front_->columns() : centre_.size()) && features == shape().features,
          "X and the model differ in their number of features");
  require(x.is_sparse() == form_->reads_sparse(), "one of X and the form is sparse, and one not");
  require(output_columns(request, shape().classes) ==
              std::pair(request.labels.cols, request.values.cols),
          "an output has the wrong number of columns");
}

template <class T>
double Scorer<T>::cycles_per_row() const {
  const Index per_tile =
      shape().cycles + 8 * (loaded_features() + classes()) + decision_.costs.size();
  return static_cast<double>(per_tile) / kTileRows<T> + (front_ ? front_->cycles_per_row() : 0);
}

template <class T>
Index Scorer<T>::entries_per_tile() const {
  return loaded_features() + classes() + shape().scratch + bound_.has_value();
}

template <class T>
Index Scorer<T>::block_rows(const Matrix& x) const {
  if (reads_in_place(x)) {
    const Index streams = kSummingBytes / kSizeOf<T>;
    const Index rows = round_up(1 + kInPlaceBytes / (x.cols * kSizeOf<T>), streams * kTileRows<T>);
    return std::min(rows, round_up(x.rows, kTileRows<T>));
  }
  const Index tile_bytes = entries_per_tile() * kSizeOf<Lanes<T>>;
  Index tiles = kBlockBytes / tile_bytes;
  // Several tiles share each pass over a model that is larger than L2, or each visit to a column.
  if (shape().model_bytes > 2 * kRunBytes || !x.is_row_major()) {
    tiles = std::max(tiles, std::min<Index>(8, kLargestBlockBytes / tile_bytes));
  }
  return std::clamp<Index>(tiles, 1, ceil_div(x.rows, kTileRows<T>)) * kTileRows<T>;
}

template <class T>
Index Scorer<T>::pruned_rows(const Request& request) const {
  if (shape().pruned_rows == 0 || demand_of(request, classes(), nullptr).places == 0) return 0;
  const Index tiles = kLargestPrunedBytes / (entries_per_tile() * kSizeOf<Lanes<T>>);
  return std::clamp<Index>(tiles, 1, ceil_div(shape().pruned_rows, kTileRows<T>)) * kTileRows<T>;
}

template <class T>
Demand Scorer<T>::demand(const Request& request) const {
  if constexpr (std::is_same_v<T, double>) {
    if (shape().pruned_rows > 0) return demand_of(request, classes(), decision_.costs.data());
  }
  return {};
}

template <class T>
bool Scorer<T>::reads_in_place(const Matrix& x) const {
  return !front_ && form_->reads_in_place() && x.has_rows_of<T>() && shape().features == x.cols &&
         (!bound_ || bound_->reads_in_place(x.cols));
}

template <class T>
class Scorer<T>::BlockWorker final : public Worker {
 public:
  BlockWorker(const Scorer& scorer, const Matrix& x, const Request& request,
              std::vector<Index>& failed)
      : scorer_(scorer),
        x_(x),
        demand_(scorer.demand(request)),
        block_rows_(demand_.places == 0
                        ? scorer.block_rows(x)
                        : std::min(scorer.pruned_rows(request), round_up(x.rows, kTileRows<T>))),
        in_place_(scorer.reads_in_place(x)),
        shows_nearest_(request.epilogue == Epilogue::classify && scorer.form_->folds()),
        features_(in_place_ ? 0 : scorer.loaded_features()),
        memory_(block_rows_ / kTileRows<T> *
                    (scorer.entries_per_tile() - scorer.loaded_features() + features_) +
                TileEpilogue<T>::scratch(scorer.classes())),
        epilogue_(scorer.decision_, request, failed, demand_.least_odds) {
    if (!in_place_) loader_.emplace(x, scorer.centre_, scorer.squares_, scorer.front_, block_rows_);
    if constexpr (std::is_same_v<T, float>) {
      if (scorer.bound_) certifier_.emplace(*scorer.bound_, scorer.decision_, request, failed);
    }
  }

  void score(Index begin, Index end) override {
    const Index tiles = block_rows_ / kTileRows<T>;
    const Tiles<T> rows{memory_.data(), features_}, scores{rows[tiles], scorer_.classes()};
    for (Index row = begin; row < end; row += block_rows_) {
      Lookahead ahead = lookahead(row);
      Block<T> block{&x_, row, std::min(block_rows_, end - row), rows, scores[tiles], &ahead};
      block.demand = &demand_;
      block.queue = queue;
      if (shows_nearest_) block.nearest = block.take_scratch(scorer_.classes());
      if (in_place_) block.centre = scorer_.centre_.data();
      if (loader_) loader_->load_block(block);
      scorer_.form_->score(block, scores);
      if constexpr (std::is_same_v<T, float>) {
        if (certifier_ && certifier_->settle(block, scores)) continue;
      }
      epilogue_.finish(block, scores);
    }
  }

 private:
  Lookahead lookahead(Index row) const {
    if (!loader_) return {reinterpret_cast<std::uintptr_t>(scorer_.centre_.data()), 0};
    const Index of_bound = scorer_.bound_ ? scorer_.bound_->steps() : 0;
    return loader_->ahead_of(
        row, loader_->steps() + scorer_.shape().steps + scorer_.classes() + of_bound);
  }

  const Scorer& scorer_;
  const Matrix& x_;
  const Demand demand_;
  const Index block_rows_;
  const bool in_place_, shows_nearest_;
  const Index features_;  // In a tile.
  Buffer<Lanes<T>> memory_;
  std::optional<FeatureLoader<T>> loader_;  // Unless the form reads in place.
  TileEpilogue<T> epilogue_;
  std::optional<Certifier> certifier_;
};

template <class T>
std::unique_ptr<Worker> Scorer<T>::start(const Matrix& x, const Request& request,
                                         std::vector<Index>& failed) const {
  return std::make_unique<BlockWorker>(*this, x, request, failed);
}

template class Scorer<float>;
template class Scorer<double>;

}  // namespace gaussbayes
