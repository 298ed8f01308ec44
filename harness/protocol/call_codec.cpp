#include "harness/protocol/call_codec.h"

namespace ksweep::protocol {
namespace {

Json encode_datum(const Datum& datum) {
  if (const auto* const value = std::get_if<Value>(&datum.held)) return encode_value(*value);
  if (const auto* const tensor = std::get_if<TensorSpec>(&datum.held))
    return encode_tensor(*tensor);
  const auto* const list = std::get_if<std::vector<Datum>>(&datum.held);
  if (list == nullptr) return nullptr;
  Json json = Json::array();
  for (const Datum& item : *list) json.push_back(encode_datum(item));
  return json;
}

Datum decode_datum(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_object()) return {decode_tensor(json)};
  if (!json.is_array()) return {decode_value(json)};
  std::vector<Datum> list;
  for (const Json& item : json) list.push_back(decode_datum(item));
  return {std::move(list)};
}

}  // namespace

Json encode_tensor(const TensorSpec& tensor) {
  Json sparsity;
  if (tensor.sparsity) {
    sparsity = {{"sparse_dim", tensor.sparsity->sparse_dim},
                {"nnz", tensor.sparsity->nnz},
                {"coalesced", tensor.sparsity->coalesced}};
  }
  return {{"sizes", tensor.sizes}, {"strides", tensor.strides},
          {"fill", tensor.fill},   {"low", tensor.low},
          {"high", tensor.high},   {"dtype", tensor.dtype},
          {"sparsity", sparsity},  {"differentiable", tensor.differentiable},
          {"seed", tensor.seed}};
}

TensorSpec decode_tensor(const Json& json) {
  TensorSpec tensor{.sizes = json.at("sizes"),
                    .strides = json.at("strides"),
                    .fill = json.at("fill"),
                    .low = json.at("low"),
                    .high = json.at("high"),
                    .dtype = json.at("dtype"),
                    .differentiable = json.at("differentiable"),
                    .seed = json.at("seed")};
  if (const Json& sparsity = json.at("sparsity"); !sparsity.is_null()) {
    tensor.sparsity = {.sparse_dim = sparsity.at("sparse_dim"),
                       .nnz = sparsity.at("nnz"),
                       .coalesced = sparsity.at("coalesced")};
  }
  return tensor;
}

Json encode_call(const Call& call) {
  Json arguments = Json::array();
  for (const Datum& argument : call.arguments) {
    arguments.push_back({{"keyword", argument.keyword}, {"value", encode_datum(argument)}});
  }
  return {{"name", call.name}, {"arguments", arguments}, {"uncheckable", call.uncheckable}};
}

Call decode_call(const Json& json) {
  Call call{.name = json.at("name"), .uncheckable = json.at("uncheckable")};
  for (const Json& argument : json.at("arguments")) {
    call.arguments.push_back(decode_datum(argument.at("value")));
    call.arguments.back().keyword = argument.at("keyword");
  }
  return call;
}

}  // namespace ksweep::protocol
