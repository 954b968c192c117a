// Instantiates many templates, of a library that is analysed and of the standard one.
#include "nlohmann/json.hpp"
#include <algorithm>
#include <map>
#include <regex>
#include <variant>

using Setting = std::variant<long, double, std::string, std::vector<std::string>>;

std::map<std::string, Setting> settings(const std::string &text) {
  const auto parsed = nlohmann::json::parse(text);
  const auto copy = nlohmann::json::from_cbor(nlohmann::json::to_cbor(parsed.flatten().unflatten()));
  const std::regex name("[a-z_]+");
  std::map<std::string, Setting> found;
  const auto patched = copy.patch(nlohmann::json::diff(copy, parsed));
  for (const auto &item : patched.items()) {
    if (!std::regex_match(item.key(), name)) continue;
    if (item.value().is_number_integer()) found[item.key()] = item.value().get<long>();
    else if (item.value().is_number()) found[item.key()] = item.value().get<double>();
    else if (item.value().is_array()) found[item.key()] = item.value().get<std::vector<std::string>>();
    else found[item.key()] = item.value().dump(2);
  }
  return found;
}
