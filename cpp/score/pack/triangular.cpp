// Packs the forms that whiten rows with a triangular matrix.
#include "../forms/triangular.hpp"
#include "../description.hpp"
#include "../forms/pruned.hpp"
#include "../forms/quadratic.hpp"

namespace gaussbayes {
namespace {

FormPtr<double> pack_pruned(const Description& form) {
  const auto inner = form.part("inner");
  require(inner->kind() == "Triangular", "only a triangular form can be pruned");
  const auto distances =
      std::static_pointer_cast<const Distances<double>>(pack_form<double>(*inner));
  const Index count = distances->shape().classes, d = distances->shape().features;
  std::vector<Code> owners;
  const Field numbers = form.array("owners", {count});
  for (Index k = 0; k < count; ++k) {
    require(numbers.data[k] >= 0 && numbers.data[k] < double(count), "an owner is out of range");
    owners.push_back(static_cast<Code>(numbers.data[k]));
  }
  return std::make_shared<Pruned>(
      Gaussians{distances, inner->copy<double>("means", {count, d}),
                form.copy<double>("bias", {count}), owners, form.copy<double>("pooled", {d, d}),
                form.number("temperature"), form.number("df"), form.number("power")},
      form.flag("insists"));
}

}  // namespace

template <class T>
FormPtr<T> pack_triangular(const Description& form) {
  const std::string kind = form.kind();
  if (kind == "Triangular") {
    const Field means = form.array("means", {kAnySize, kAnySize});
    const Index classes = means.shape[0], d = means.shape[1];
    const Field whiteners = form.array("whiteners", {kAnySize, d, d});
    return std::make_shared<Triangular<T>>(classes, d, whiteners.shape[0], whiteners.data,
                                           means.data, form.flag("subtract_first"));
  }
  if constexpr (std::is_same_v<T, double>) {
    if (kind == "Pruned") return pack_pruned(form);
  } else if (kind == "Quadratic") {
    const Field slopes = form.array("slopes", {kAnySize});
    const Index d = slopes.size;
    return std::make_shared<Quadratic<T>>(d, form.array("lower", {d, d}).data, slopes.data);
  }
  return nullptr;
}

template FormPtr<float> pack_triangular(const Description&);
template FormPtr<double> pack_triangular(const Description&);

}  // namespace gaussbayes
